"""The RPR network: flow in, camera motion out.

A GRU for each track learns how far to trust its flow and its depth. Least-squares layers turn the weighted flow into
motion, so the geometry is exact and only the judgement is learned. Depths carry the unit of length from frame to frame.
"""

import numpy as np
import torch
from torch import Tensor, nn

from posefusion_ros.geometry.pose import Array
from posefusion_ros.networks.rotations import length, rotation_matrix, rotation_vector
from posefusion_ros.relative.flow import MAX_INTERVAL, SLOTS, Flow
from posefusion_ros.relative.kept_views import Kept, renew
from posefusion_ros.relative.reseeding import hemisphere
from posefusion_ros.relative.window import Solution, Views, adjust

UNITS = 12
KEPT_VIEWS = 3


def flow_inputs(flow: Flow) -> tuple[Array, Array]:
    """The tracks (SLOTS, 8) on the plane z = 1, so that one model serves every camera, and the interval and pixel size."""
    before, after = flow.camera.rays(np.stack([flow.before, flow.after]))[..., :2]
    columns = [before, after, flow.tracked, flow.fresh, flow.likeness, flow.contrast]
    tracks = np.column_stack(columns).astype(np.float32) * flow.tracked[:, None]
    return tracks, np.array([min(flow.interval, MAX_INTERVAL), 1 / flow.camera.fx], np.float32)


def blank_memory(batch: int) -> tuple[Tensor, ...]:
    """What the network carries from frame to frame. Callers only hand it back."""
    track_states, sightings = torch.zeros(batch, SLOTS, 2 + UNITS), torch.zeros(batch, KEPT_VIEWS, SLOTS, 3)
    kept_poses = torch.eye(3, 4).repeat(batch, KEPT_VIEWS, 1, 1)
    ages = 9.0 + torch.arange(KEPT_VIEWS).repeat(batch, 1)
    return track_states, sightings, kept_poses, ages, torch.zeros(batch, 6)


class RprNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cell = nn.GRUCell(10, UNITS)
        self.trust = nn.Linear(UNITS, 3)
        self.directions: Tensor
        self.register_buffer("directions", hemisphere(80), persistent=False)
        # Untrained, it is plain robust geometry.
        nn.init.zeros_(self.trust.weight)
        nn.init.zeros_(self.trust.bias)

    def forward(
        self,
        tracks: Tensor,
        frame: Tensor,
        track_states: Tensor,
        sightings: Tensor,
        kept_poses: Tensor,
        ages: Tensor,
        velocity: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]:
        """The step (translation, rotation vector), its covariance, the count of agreeing tracks, and the new memory."""
        before, after, tracked, fresh = tracks[..., :2], tracks[..., 2:4], tracks[..., 4], tracks[..., 5]
        interval, pixel, continued = frame[:, :1], frame[:, 1:], (tracked * (1 - fresh))[..., None]
        track_states, sightings, ages = track_states * continued, sightings * continued[:, None], ages + interval
        depths, information, typical = _depth_priors(before, track_states[..., 0], track_states[..., 1])
        rays, hidden = torch.cat([after, tracked[..., None]], 2), track_states[..., 2:]
        mismatch = (1.0001 - tracks[..., 6]).clamp(min=1e-4)
        precision = tracked / ((0.01 + 3 * mismatch) * pixel**2)
        stiffness = torch.cat([(typical / (0.3 * interval)).expand(-1, 3), (1 / interval).expand(-1, 3)], 1)[:, None] ** 2

        # First the step alone, from the last velocity and with the depths as they were.
        expected = velocity * interval
        last = Views(rotation_matrix(expected[:, 3:])[:, None], expected[:, None, :3])
        for tolerance in [1e4, 50.0]:
            last = adjust(rays, before[:, None], precision[:, None], tolerance, last, stiffness, depths, information).views
        depths = (rays * last.rotations[:, :, 2]).sum(2) * depths / (1 - depths * last.shifts[..., 2]).clamp(min=0.5)
        depths = torch.maximum(depths, 0.02 * typical)

        # Then the whole window. Its depths are held only loosely, so that an early mistake does not last.
        kept_rotations = kept_poses[..., :3]
        kept_shifts = kept_poses[..., 3] + (kept_rotations @ last.shifts[..., None])[..., 0]
        views = Views(torch.cat([last.rotations, kept_rotations @ last.rotations], 1), torch.cat([last.shifts, kept_shifts], 1))
        seen = torch.cat([before[:, None], sightings[..., :2]], 1)
        kept_precision = sightings[..., 2] * precision[:, None] / (1 + 8 * ages[..., None])
        firmness = 4 / (depths**2 + typical**2)
        first = adjust(rays, seen, torch.cat([precision[:, None], kept_precision], 1), 20.0, views, stiffness, depths, firmness)
        settled = first.depths.clamp(0.02 * typical, 15 * typical)

        evidence = _evidence(tracks, pixel, mismatch, sightings, first, depths, information, settled / typical)
        hidden = self.cell(evidence.flatten(0, 1), hidden.flatten(0, 1)).view_as(hidden)
        trust = (4 * (self.trust(hidden) / 2).tanh()).exp()
        precision = torch.cat([(precision * trust[..., 0])[:, None], kept_precision * trust[:, None, :, 1]], 1)
        final = adjust(rays, seen, precision, 10.0, first.views, stiffness, settled, firmness * trust[..., 2])
        settled = final.depths.clamp(0.02 * typical, 15 * typical)
        stretch = _stretch(depths, settled, tracked * information * depths**2, typical)
        shifts = final.views.shifts * stretch[..., None]
        step = torch.cat([shifts[:, 0], rotation_vector(final.views.rotations[:, 0])], 1)

        # Gradients run back in time through the GRU only; through the geometry they are costly and erratic.
        depths = settled / stretch
        known = torch.stack([depths, 1 / (1 / final.depth_information + (0.03 * depths) ** 2)], 2).detach()
        kept = Kept(sightings, torch.cat([final.views.rotations[:, 1:], shifts[:, 1:, :, None]], 3).detach(), ages)
        squares = first.squares[:, :1].detach()
        kept, known = renew(kept, rays, known, kept_precision / (1 + squares / 10) ** 2, typical, self.directions)
        track_states, agreeing = torch.cat([known, hidden], 2) * tracked[..., None], (tracked * (squares[:, 0] < 25)).sum(1)
        return step, final.covariance, agreeing, track_states, kept.sightings, kept.poses, kept.ages, step.detach() / interval


def _evidence(
    tracks: Tensor,
    pixel: Tensor,
    mismatch: Tensor,
    sightings: Tensor,
    solved: Solution,
    carried_depths: Tensor,
    information: Tensor,
    nearness: Tensor,
) -> Tensor:
    """What the GRU is told of each track, all of it about -1 to 1 and free of the unit of length."""
    tracked, witnesses, misfit = tracks[..., 4], sightings[..., 2].sum(1), (solved.squares[:, 0] + 0.1).log()
    evidence = [
        0.6 * mismatch.log() + 3,
        (tracks[..., 7] + 1).log() - 2,
        (length(tracks[..., 2:4] - tracks[..., :2]) / pixel + 0.1).log(),
        misfit,
        (solved.squares[:, 1:].sum(1) / (witnesses + 1e-3) + 0.1).log(),
        ((solved.depths - carried_depths) ** 2 * information + 0.1).log(),
        nearness.log(),
        witnesses,
        2 * tracks[..., 5],
        ((misfit * tracked).sum(1, True) / (tracked.sum(1, True) + 1)).expand_as(tracked),
    ]
    return torch.stack(evidence, 2) / 2


def _stretch(carried: Tensor, solved: Tensor, sureness: Tensor, typical: Tensor) -> Tensor:
    """The factor by which a solve changed the unit of length, as told by the tracks whose depth was sure before it."""
    changes = (solved / carried).log()
    weights = sureness / (sureness + 100) / (1 + 25 * changes**2)
    change = (weights * changes).sum(1, True) / (weights.sum(1, True) + 1e-6)
    # The unit wanders while the camera only turns. It is drawn back once the scene seems under 1 or over 25 units away.
    return (change + 0.05 * nn.functional.softshrink((5 * typical).log(), 1.6)).exp()


def _depth_priors(positions: Tensor, depths: Tensor, information: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A new track borrows the inverse depth of its neighbours. The very first put the scene five units away."""
    known, logarithms = information > 0, (depths + 1e-9).log()
    typical = ((known * logarithms).sum(1, True) - 1.6e-3) / (known.sum(1, True) + 1e-3)
    squares = (positions * positions).sum(2)
    nearness = (1 + 100 * torch.baddbmm(squares[:, None] + squares[..., None], positions, positions.mT, alpha=-2)) ** -2
    sums = nearness @ torch.stack([known * logarithms, known.float()], 2)
    borrowed, typical = ((sums[..., 0] + 1e-3 * typical) / (sums[..., 1] + 1e-3)).exp(), typical.exp()
    return torch.where(known, depths, borrowed), torch.where(known, information, 4 / (borrowed**2 + typical**2)), typical
