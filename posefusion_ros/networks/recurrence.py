"""torch's recurrent layers, in a form whose trace runs on any device."""

from typing import Any

import torch
from torch import Tensor, nn


def start_from_buffers(network: nn.Module) -> None:
    """Given no state, such a layer makes zeros, and a trace records the device that they were made on. A buffer moves."""
    for layer in network.modules():
        if isinstance(layer, nn.RNNBase):
            zeros = torch.zeros(layer.num_layers * (1 + layer.bidirectional), 1, layer.hidden_size)
            layer.register_buffer("first_state", zeros, persistent=False)
            layer.register_forward_pre_hook(_with_first_state)


def _with_first_state(layer: Any, inputs: tuple[Tensor, ...]) -> tuple[Any, ...]:
    (sequences,) = inputs
    state = layer.first_state.repeat(1, sequences.shape[0 if layer.batch_first else 1], 1)
    return sequences, (state, state) if isinstance(layer, nn.LSTM) else state
