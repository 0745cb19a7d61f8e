"""The fusion network: a stacked TRNN that turns innovations and quality into noise levels for the filter."""

import torch
from torch import Tensor, nn

EVIDENCE, LEVELS, UNITS, LAYERS = 26, 13, 32, 2


class TrnnCell(nn.Module):
    """The strongly typed RNN of Balduzzi and Ghifary: h = f * h + (1 - f) * Wx, with f = sigmoid(Vx + b)."""

    def __init__(self, inputs: int, units: int) -> None:
        super().__init__()
        self.candidate, self.forget = nn.Linear(inputs, units, bias=False), nn.Linear(inputs, units)

    def forward(self, inputs: Tensor, hidden: Tensor) -> Tensor:
        return torch.lerp(self.candidate(inputs), hidden, self.forget(inputs).sigmoid())


class FusionNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Linear(EVIDENCE, UNITS)
        self.cells = nn.ModuleList(TrnnCell(UNITS, UNITS) for _ in range(LAYERS))
        self.head = nn.Linear((1 + LAYERS) * UNITS, LEVELS)
        # Untrained, it is a plain Kalman filter.
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, evidence: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """Logarithms of factors on the filter's noise levels, and the new hidden state (batch, LAYERS, UNITS)."""
        layers = [self.embed(evidence).tanh()]
        for index, cell in enumerate(self.cells):
            layers.append(cell(layers[-1], hidden[:, index]))
        return 5 * (self.head(torch.cat(layers, 1)) / 5).tanh(), torch.stack(layers[1:], 1)
