"""What sets the filter's levels: a recurrent network, or the classical rules that it has to beat.

Both map a batch of (evidence, hidden state) to the levels and the new hidden state.
"""

import torch
from torch import Tensor, nn

from posefusion_ros.fusion.cells import CELL_TYPES
from posefusion_ros.fusion.filtering.evidence import EVIDENCE
from posefusion_ros.fusion.filtering.state import LEVEL_COUNTS, LEVELS, Levels

UNITS, LAYERS = 32, 2


def _first_levels() -> Tensor:
    """A plain Kalman filter, but with the two shares inside their ranges, where they have a gradient."""
    values = Levels(*[0.0] * len(LEVEL_COUNTS))._replace(restraint=0.3, levelling=0.3)
    return torch.tensor(values).repeat_interleave(torch.tensor(LEVEL_COUNTS))


class GainNetwork(nn.Module):
    def __init__(self, cell: str = "trnn", units: int = UNITS, layers: int = LAYERS) -> None:
        super().__init__()
        self.embed = nn.Linear(EVIDENCE, units)
        cells = [CELL_TYPES[cell](units, units) for _ in range(layers)]
        self.cells = nn.ModuleList(cells)
        self.head = nn.Linear((1 + layers) * units, LEVELS)
        self.hidden_shape = layers, cells[0].width
        nn.init.zeros_(self.head.weight)
        self.head.bias.data = _first_levels()

    def forward(self, evidence: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        outputs, states = [self.embed(evidence).tanh()], []
        for index, cell in enumerate(self.cells):
            output, state = cell(outputs[-1], hidden[:, index])
            outputs.append(output)
            states.append(state)
        return 5 * (self.head(torch.cat(outputs, 1)) / 5).tanh(), torch.stack(states, 1)


class ClassicalGains(nn.Module):
    """A robust, adaptive Kalman filter, with one tuning for sources that state a covariance and one for the rest.

    Each level is a constant. Those of the fixes follow a power of their slow mean innovation. A surprising flow step is
    doubted, and a surprising fix is followed more closely: doubting it too would let a drift feed itself. The more the
    height has varied, the less the pose is held to it.
    """

    def __init__(self) -> None:
        super().__init__()
        self.constants, self.coasting = nn.Parameter(_first_levels().repeat(2, 1)), nn.Parameter(torch.zeros(2, 2))
        self.robustness, self.adaptation = nn.Parameter(torch.full((2, 2), 0.1)), nn.Parameter(torch.zeros(2, 2))
        self.wariness = nn.Parameter(torch.full((2, 1), 0.3))
        self.hidden_shape = 1, 1

    def forward(self, evidence: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        # TorchScript reads no constants of a module, so the places in the evidence are spelled out.
        mahalanobis, fixed, stated = evidence[:, 16:18] / 0.7, evidence[:, 22:23], evidence[:, 23:24]
        unevenness, excess = evidence[:, 26:27], evidence[:, 29:31] / 0.4
        stated = torch.lerp(hidden[:, 0], stated, fixed)
        tuning, none = (stated[:, 0] > 0.5).long(), torch.zeros_like(excess)
        doubts, adaptation = self.robustness[tuning] * mahalanobis, self.adaptation[tuning]
        flow_noise, fix_noise = doubts[:, 1:] + none, adaptation[:, :1] * excess - doubts[:, :1].abs()
        lingering, caution = adaptation[:, 1:] * excess, (1 - fixed) * self.coasting[tuning]
        levelling = -self.wariness[tuning] * unevenness
        varying = [none, flow_noise, none, fix_noise, lingering, caution, none, none, none, levelling, none]
        return (self.constants[tuning] + torch.cat(varying, 1)).clamp(-5, 5), stated[:, None]
