"""The pose that best explains where an image's cells lie in the site, in tensor operations, so that it is exported too."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from posefusion_ros.absolute.apr.regressor import Estimate
from posefusion_ros.networks.rotations import cross_matrix

TRIALS, SAMPLE, DAMPING = 32, 5, 1e-4
RANGE_SLACK = 3.0
"""The cells of one image err together in their ranges, which so say less than each claims."""
TOLERANCES = (6.0, 4.0, 3.0, 2.0, 2.0)
"""For each Gauss-Newton step, the error in deviations that halves a cell's weight."""


class Cells(NamedTuple):
    """What a network says of each cell: (batch, cells, ...)."""

    points: Tensor
    ranges: Tensor
    """From the camera."""
    deviations: Tensor
    """Across the ray and along it, as shares of the range."""
    confidence: Tensor
    """The chance that the point is not somewhere else altogether."""


class Solver(nn.Module):
    """Fits a pose to each of a fixed set of samples, improves them all, and takes the one that most cells agree with."""

    samples: Tensor
    identity: Tensor
    axes: Tensor
    """The cross-product matrices of x, y and z."""

    def __init__(self, cells: int) -> None:
        super().__init__()
        # By rank of confidence. Later trials reach further down.
        reach = torch.linspace(min(SAMPLE, cells), cells, TRIALS)[:, None]
        draws = torch.rand(TRIALS, cells, generator=torch.Generator().manual_seed(0)) + (torch.arange(cells) >= reach)
        self.register_buffer("samples", (draws.argsort(1).argsort(1) < SAMPLE).float(), persistent=False)
        # Constants that are made in `forward` would tie a trace to one device.
        self.register_buffer("identity", torch.eye(6), persistent=False)
        self.register_buffer("axes", cross_matrix(torch.eye(3)).flatten(1), persistent=False)

    def forward(self, bearings: Tensor, cells: Cells) -> Estimate:
        """`bearings` are the unit rays of the cells. Tensors are (batch, trials, cells, ...)."""
        ranks = cells.confidence.argsort(1, descending=True).argsort(1)
        points, ranges, deviations, confidence = (part[:, None] for part in cells)
        seen = bearings * ranges[..., None]
        position, rotation = _align(points, seen, self.samples[:, ranks].transpose(0, 1) / SAMPLE)
        along = bearings[:, :, None] * bearings[:, None]
        across = self.identity[:3, :3] - along
        whiten = (across / deviations[..., :1, None] + along / (RANGE_SLACK * deviations[..., 1:, None])) / ranges[
            ..., None, None
        ]
        # The derivatives by a step of the camera are taken at the predicted ranges, so all trials share them.
        by_step = torch.cat([whiten, -whiten @ self._cross(seen)], -1)
        informations = (by_step.mT @ by_step).flatten(-2)[:, 0]
        for tolerance in TOLERANCES:
            errors = (whiten * ((points - position[:, :, None]) @ rotation - seen)[..., None, :]).sum(-1)
            weights = confidence / (1 + errors.square().sum(-1) / tolerance**2) ** 2
            information = (weights @ informations).unflatten(-1, (6, 6))
            information = information + self.identity * (DAMPING * information + 1e-9)
            pull = (weights[..., None] * errors).flatten(2) @ by_step[:, 0].flatten(1, 2)
            step = torch.linalg.solve_ex(information, pull)[0]
            position = position + (rotation @ step[..., :3, None])[..., 0]
            rotation = rotation @ self._cross(step[..., 3:]).nan_to_num(0, 0, 0).matrix_exp()
        best = functional.one_hot(weights.sum(2).argmax(1), TRIALS).bool()
        variances = torch.linalg.inv_ex(information[best])[0].diagonal(0, 1, 2)
        return Estimate(position[best], rotation[best], variances.unflatten(1, (2, 3)).sum(2).abs().sqrt())

    def _cross(self, vectors: Tensor) -> Tensor:
        return (vectors @ self.axes).unflatten(-1, (3, 3))


def _align(points: Tensor, seen: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Kabsch's rigid fit of `seen` to `points`, for each row of weights, which sums to 1."""
    middle, seen_middle = (weights[:, :, None] @ cloud for cloud in (points, seen))
    left, _, right = torch.linalg.svd((((points - middle) * weights[..., None]).mT @ (seen - seen_middle)).nan_to_num())
    rotation = torch.cat([left[..., :2], left[..., 2:] * (left @ right).det()[..., None, None]], -1) @ right
    return (middle - seen_middle @ rotation.mT)[:, :, 0], rotation
