"""Networks that map a window (batch, N_t, 14) to a pose: the paper's recurrent one, and the 17 that it is compared with."""

import warnings
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn, stack

from posefusion_ros.extras import import_extra
from posefusion_ros.fusion.cells import CELL_TYPES
from posefusion_ros.fusion.regression.windows import FEATURES
from posefusion_ros.networks.recurrence import start_from_buffers

Sizes = Callable[[int, int, int], dict[str, Any]]
"""A tsai class's arguments, from the window's length, the width and the depth."""


def _with_rnn(length: int, width: int, depth: int) -> dict[str, Any]:
    return {"seq_len": length, "hidden_size": width, "rnn_layers": depth}


def _encoder(length: int, width: int, depth: int) -> dict[str, Any]:
    return {"seq_len": length, "d_model": width, "depth": depth}


def _perceiver(length: int, width: int, depth: int) -> dict[str, Any]:
    return {"seq_len": length, "n_latents": length, "d_latent": width, "n_layers": depth}


COMPARISONS: dict[str, tuple[str, int, int, Sizes]] = {
    # The class, then its width and depth: the smallest of the paper's search, or 0 where the architecture has none.
    "fcn": ("FCN.FCN", 16, 0, lambda length, width, depth: {"layers": [width, 2 * width, width]}),
    "tcn": ("TCN.TCN", 16, 3, lambda length, width, depth: {"layers": [width] * depth}),
    "resnet": ("ResNet.ResNet", 0, 0, lambda length, width, depth: {}),
    "rescnn": ("ResCNN.ResCNN", 0, 0, lambda length, width, depth: {}),
    "inceptiontime": ("InceptionTime.InceptionTime", 16, 3, lambda length, width, depth: {"nf": width, "depth": depth}),
    "xceptiontime": ("XceptionTime.XceptionTime", 16, 0, lambda length, width, depth: {"nf": width}),
    "omniscalecnn": ("OmniScaleCNN.OmniScaleCNN", 0, 0, lambda length, width, depth: {"seq_len": length}),
    "lstm-fcn": ("RNN_FCN.LSTM_FCN", 10, 1, _with_rnn),
    "gru-fcn": ("RNN_FCN.GRU_FCN", 10, 1, _with_rnn),
    "mlstm-fcn": ("RNN_FCN.MLSTM_FCN", 10, 1, _with_rnn),
    "tst": ("TST.TST", 32, 2, lambda length, width, depth: {"seq_len": length, "d_model": width, "n_layers": depth}),
    "tsit": ("TSiTPlus.TSiT", 32, 3, _encoder),
    "tsperceiver": ("TSPerceiver.TSPerceiver", 32, 2, _perceiver),
    "tssequencerplus": ("TSSequencerPlus.TSSequencerPlus", 32, 3, _encoder),
    "mwdn": ("mWDN.mWDN", 16, 3, lambda length, width, depth: {"seq_len": length, "nf": width, "depth": depth}),
    "xcm": ("XCM.XCM", 16, 0, lambda length, width, depth: {"seq_len": length, "nf": width}),
    "gmlp": ("gMLP.gMLP", 32, 3, lambda length, width, depth: _encoder(length, width, depth) | {"d_ffn": 2 * width}),
}


class RecurrentPoseNetwork(nn.Module):
    """Cells of 14 units, then one of r_u. The last layer is the paper's two heads side by side."""

    def __init__(self, cell: str, outputs: int, units: int, layers: int) -> None:
        super().__init__()
        self.cells: Any = nn.ModuleList(CELL_TYPES[cell](FEATURES, size) for size in [FEATURES] * (layers - 1) + [units])
        self.head = nn.Linear(units, outputs)

    def forward(self, window: Tensor) -> Tensor:
        for cell in self.cells:
            state, outputs = window.new_zeros(len(window), cell.width), []
            for frame in window.unbind(1):
                output, state = cell(frame, state)
                outputs.append(output)
            window = stack(outputs, 1)
        return self.head(window[:, -1])


class ComparisonNetwork(nn.Module):
    """A tsai network. A `units` or `layers` of 0 takes the size in `COMPARISONS`."""

    def __init__(self, name: str, outputs: int, timesteps: int, units: int, layers: int) -> None:
        super().__init__()
        path, width, depth, sizes = COMPARISONS[name]
        module, architecture = path.split(".")
        with warnings.catch_warnings():
            # tsai's use of deprecated torch functions is nothing that a user can mend.
            warnings.simplefilter("ignore", FutureWarning)
            build = getattr(import_extra(f"tsai.models.{module}", "compare"), architecture)
            self.body = build(FEATURES, outputs, **sizes(timesteps, units or width, layers or depth))
        # tsai builds parts of TST and mWDN on the GPU, if there is one.
        self.cpu()
        # tsai 1.0.1 runs TSSequencerPlus's LSTMs along the batch, which would mix one window into another.
        for part in self.body.modules():
            if isinstance(part, nn.LSTM):
                part.batch_first = True
        start_from_buffers(self)

    def forward(self, window: Tensor) -> Tensor:
        return self.body(window.transpose(1, 2))
