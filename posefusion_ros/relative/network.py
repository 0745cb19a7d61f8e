"""The RPR network: flow in, camera motion out.

A GRU for each track learns how far to trust its flow and its depth. Least-squares layers turn the weighted flow into
motion, so the geometry is exact and only the judgement is learned. Depths carry the unit of length from frame to frame.
"""

import numpy as np
import torch
from torch import Tensor, nn

from posefusion_ros.geometry.pose import Array
from posefusion_ros.networks.rotations import length, rotation_matrix
from posefusion_ros.relative.flow import MAX_INTERVAL, SLOTS, Flow

UNITS = 12


def flow_inputs(flow: Flow) -> tuple[Array, Array]:
    """The tracks (SLOTS, 8) on the plane z = 1, so that one model serves every camera, and the interval and pixel size."""
    before, after = flow.camera.rays(np.stack([flow.before, flow.after]))[..., :2]
    columns = [before, after, flow.tracked, flow.fresh, flow.likeness, flow.contrast]
    tracks = np.column_stack(columns).astype(np.float32) * flow.tracked[:, None]
    return tracks, np.array([min(flow.interval, MAX_INTERVAL), 1 / flow.camera.fx], np.float32)


def blank_memory(batch: int) -> tuple[Tensor, Tensor]:
    """For each track its inverse depth, that depth's information and the GRU's state; and the camera's velocity."""
    return torch.zeros(batch, SLOTS, 2 + UNITS), torch.zeros(batch, 6)


class RprNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cell = nn.GRUCell(9, UNITS)
        self.trust = nn.Linear(UNITS, 3)
        self.smoothness = nn.Parameter(torch.zeros(2))
        # Untrained, it is plain robust geometry.
        nn.init.zeros_(self.trust.weight)
        nn.init.zeros_(self.trust.bias)

    def forward(
        self, tracks: Tensor, frame: Tensor, memory: Tensor, velocity: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        """The step (translation, rotation vector), its covariance, the count of agreeing tracks, and the new memory."""
        before, after, tracked, likeness = tracks[..., :2], tracks[..., 2:4], tracks[..., 4], tracks[..., 6]
        interval, pixel = frame[:, :1], frame[:, 1:]
        memory = memory * (tracked * (1 - tracks[..., 5]))[..., None]
        prior, prior_information, typical = self._depth_priors(before, memory[..., 0], memory[..., 1])
        rays = torch.cat([before, torch.ones_like(before[..., :1])], 2)

        expected = velocity * interval
        looseness = self.smoothness.exp() * interval
        stiffness = torch.cat([(typical / (0.1 * looseness[:, :1])).expand(-1, 3), (1 / looseness[:, 1:]).expand(-1, 3)], 1) ** 2
        mismatch = (1.0001 - likeness).clamp(min=1e-4)
        noise = (0.03 + 10 * mismatch) * pixel**2
        step, depths, squares = expected, prior, torch.zeros_like(prior)
        hidden, drift = memory[..., 2:], torch.zeros_like(prior)
        covariance, information, approach = stiffness, prior_information, prior
        for tolerance in [1e4, 30.0, 8.0, 8.0]:
            step, depths, covariance, information, squares, approach = _solve(
                rays, after, tracked, noise, tolerance, step, depths, prior, prior_information, expected, stiffness
            )
            depths = torch.maximum(depths, 0.01 * typical)
            if tolerance == 30.0:
                evidence = [
                    0.3 * mismatch.log() + 1.5,
                    0.5 * (tracks[..., 7] + 1).log() - 1,
                    0.5 * (length(after - before) / pixel + 0.1).log(),
                    0.5 * (squares + 0.1).log(),
                    0.5 * ((depths - prior) ** 2 * prior_information + 0.1).log(),
                    0.3 * (prior_information * typical**2).log(),
                    0.5 * (depths / typical).log(),
                    tracks[..., 5],
                    0.5 * (((squares + 0.1).log() * tracked).sum(1, True) / (tracked.sum(1, True) + 1)).expand_as(tracked),
                ]
                hidden = self.cell(torch.stack(evidence, 2).flatten(0, 1), hidden.flatten(0, 1)).view_as(hidden)
                trust = 2 * self.trust(hidden)
                noise, drift = noise * trust[..., 0].exp(), trust[..., 1]
                prior_information = prior_information * trust[..., 2].exp()

        depths = depths / approach
        information = 1 / (1 / information + (0.02 * depths) ** 2 * drift.exp())
        memory = torch.cat([depths[..., None], information[..., None], hidden], 2) * tracked[..., None]
        return step, covariance, (tracked * (squares < 16)).sum(1), memory, step / interval

    def _depth_priors(self, positions: Tensor, depths: Tensor, information: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """A new track borrows the inverse depth of its surest neighbours. The very first put the scene five units away."""
        sureness = information * depths**2
        sureness = sureness / (sureness + 10)
        typical = ((sureness * depths).sum(1, True) + 0.2e-3) / (sureness.sum(1, True) + 1e-3)
        squares = (positions * positions).sum(2)
        nearness = (1 + 100 * torch.baddbmm(squares[:, None] + squares[..., None], positions, positions.mT, alpha=-2)) ** -2
        sums = nearness @ torch.stack([sureness * depths, sureness], 2)
        borrowed = (sums[..., 0] + 1e-3 * typical) / (sums[..., 1] + 1e-3)
        known = information > 0
        return torch.where(known, depths, borrowed), torch.where(known, information, 4 / (borrowed**2 + typical**2)), typical


def _solve(
    rays: Tensor,
    seen: Tensor,
    tracked: Tensor,
    noise: Tensor,
    tolerance: float,
    step: Tensor,
    depths: Tensor,
    prior: Tensor,
    prior_information: Tensor,
    expected: Tensor,
    stiffness: Tensor,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]:
    """One Gauss-Newton step for the motion and all inverse depths together, with the depths eliminated."""
    rotation = rotation_matrix(step[:, 3:])
    moved = (rays - depths[..., None] * step[:, None, :3]) @ rotation
    approach = moved[..., 2].clamp(min=0.2)
    x, y, near = moved[..., 0] / approach, moved[..., 1] / approach, depths / approach
    zero, both = torch.zeros_like(x), x * y
    by_step = torch.stack([-near, zero, x * near, both, -1 - x * x, y, zero, -near, y * near, 1 + y * y, -both, -x], 2)
    by_step = by_step.unflatten(2, [2, 6])
    by_depth = (by_step[..., :3] * (step[:, None, :3] @ rotation)[:, None]).sum(3) / depths[..., None]
    errors = seen - torch.stack([x, y], 2)

    leverage, offset = (by_depth * by_depth).sum(2), prior - depths
    at_prior = errors - by_depth * offset[..., None]
    explained = (by_depth * at_prior).sum(2) ** 2 / (leverage + noise * prior_information)
    squares = (((at_prior * at_prior).sum(2) - explained) / noise).clamp(min=0)
    weights = tracked / noise / (1 + squares / tolerance) ** 2

    information = prior_information + weights * leverage
    weighted = by_step * weights[..., None, None]
    coupling = (weighted * by_depth[..., None]).sum(2)
    depth_pull = weights * (by_depth * errors).sum(2) + prior_information * offset
    eliminated, rows = (coupling / information[..., None]).mT, weighted.flatten(1, 2).mT
    normal = rows @ by_step.flatten(1, 2) - eliminated @ coupling
    pull = rows @ errors.flatten(1)[..., None] - eliminated @ depth_pull[..., None] + (stiffness * (expected - step))[..., None]
    covariance = torch.linalg.inv(normal + torch.diag_embed(stiffness + 1e-5 * normal.diagonal(0, 1, 2).abs()))
    change = covariance @ pull
    depths = depths + (depth_pull - (coupling @ change)[..., 0]) / information
    step = step + torch.cat([rotation @ change[:, :3], change[:, 3:]], 1)[..., 0]
    return step, depths, covariance, information, squares, approach
