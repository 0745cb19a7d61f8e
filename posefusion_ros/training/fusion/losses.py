"""What a fused pose and its covariance cost in training. Errors are steps (batch, 6) from a pose to the true one."""

import torch
from scipy.stats import chi2
from torch import Tensor

from posefusion_ros.networks.rotations import length

FLOORS, WEIGHTS = (1e-3, 1e-4), (1.0, 0.3)
"""For position and orientation. Errors below the floors, in metres and radians, count for little."""
HARM_WEIGHT = 0.5
"""Making a fix worse costs this much more than bettering it gains."""
FULL_FINE_AT = 0.05
COVERAGE = 0.95
REGIONS = {size: float(chi2.ppf(COVERAGE, size)) for size in (3, 6)}


def inaccuracy(errors: Tensor, fix_errors: Tensor, fixed: Tensor | float = 1.0, fine: float = 0.0) -> Tensor:
    """Logarithms weigh a millimetre at a desk like a centimetre in a hall. Harm of any size also costs the `fine`."""
    sizes, fix_sizes = ((length(values.view(-1, 2, 3)) + torch.tensor(FLOORS)).log() for values in (errors, fix_errors))
    harm = fixed * (sizes - fix_sizes).relu()
    return ((sizes + HARM_WEIGHT * harm + fine * (harm / FULL_FINE_AT).tanh()) * torch.tensor(WEIGHTS)).sum(1)


def dishonesty(errors: Tensor, covariances: Tensor) -> Tensor:
    """A likelihood that ignores size fits the covariance's shape. Quantile losses size it, for the pose and the position."""
    covariances, excess = covariances + 1e-12 * torch.eye(6), {}
    for size, region in REGIONS.items():
        squares = (errors[:, :size] * torch.linalg.solve(covariances[:, :size, :size], errors[:, :size])).sum(1)
        excess[size] = (squares.abs() / region + 1e-6).log()
    shape = 0.5 * torch.linalg.slogdet(covariances)[1] + 3 * excess[6]
    return 0.04 * shape + 0.5 * sum(torch.maximum(COVERAGE * over, (COVERAGE - 1) * over) for over in excess.values())
