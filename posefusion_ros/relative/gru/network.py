"""The RPR network: flow in, camera motion out.

A GRU for each track learns how far to trust its flow and its depth. Least-squares layers turn the weighted flow into
motion, so the geometry is exact and only the judgement is learned. Depths carry the unit of length from frame to frame.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from posefusion_ros.geometry.pose import Array, to_step
from posefusion_ros.networks.rotations import length, rotation_matrix, rotation_vector
from posefusion_ros.relative.gru.kept_views import Kept, renew
from posefusion_ros.relative.gru.reseeding import hemisphere
from posefusion_ros.relative.gru.two_view import Seed
from posefusion_ros.relative.gru.window import adjust
from posefusion_ros.vision.flow import MAX_INTERVAL, SLOTS, Flow

UNITS = 12
KEPT_VIEWS = 3
FIRST_DEPTH = 5.0
"""The network begins each epoch with the scene this many units away."""


def flow_inputs(flow: Flow) -> tuple[Array, Array]:
    """The tracks (SLOTS, 8) on the plane z = 1, so that one model serves every camera, and the interval and pixel size."""
    tracks = np.empty((SLOTS, 8), np.float32)
    tracks[:, :2], tracks[:, 2:4] = flow.camera.rays(np.array([flow.before, flow.after]))[..., :2]
    tracks.T[4:] = flow.tracked, flow.fresh, flow.likeness, flow.contrast
    tracks[~flow.tracked] = 0
    return tracks, np.array([min(flow.interval, MAX_INTERVAL), 1 / flow.camera.fx], np.float32)


def blank_memory(batch: int) -> tuple[Tensor, ...]:
    """What the network carries from frame to frame."""
    track_states, sightings = torch.zeros(batch, SLOTS, 2 + UNITS), torch.zeros(batch, KEPT_VIEWS, SLOTS, 3)
    kept_poses = torch.eye(3, 4).repeat(batch, KEPT_VIEWS, 1, 1)
    ages = 9.0 + torch.arange(KEPT_VIEWS).repeat(batch, 1)
    return track_states, sightings, kept_poses, ages, torch.zeros(batch, 6)


def seeded_memory(seed: Seed, flow: Flow) -> tuple[Tensor, ...]:
    """The memory from which the network's answer to this flow lies near the seed."""
    track_states, *kept_views, velocity = blank_memory(1)
    inverse_depths, information = seed.inverse_depths / FIRST_DEPTH, seed.information * FIRST_DEPTH**2
    known = np.column_stack([inverse_depths, information]) * (information > 0)[:, None]
    track_states[0, torch.from_numpy(flow.tracked), :2] = torch.from_numpy(known).float()
    velocity[0] = torch.from_numpy(to_step(seed.step) * np.repeat([FIRST_DEPTH, 1], 3) / min(flow.interval, MAX_INTERVAL))
    return track_states, *kept_views, velocity


def depths_in(memory: Sequence[Tensor]) -> Array:
    """(SLOTS, 2): each track's inverse depth and the information on it, in the first of the batch."""
    return np.asarray(memory[0].numpy()[0, :, :2])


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
        ends, flags = tracks.mT.contiguous().chunk(2, 1)
        (before, after), (tracked, fresh, likeness, contrast) = ends.chunk(2, 1), flags.unbind(1)
        (interval, pixel), continued = frame.chunk(2, 1), tracked.addcmul(tracked, fresh, value=-1)[:, None]
        track_states, sightings, ages = track_states * continued.mT, sightings.mT * continued[:, None], ages + interval
        depths, information, typical = _depth_priors(before, track_states.select(2, 0), track_states.select(2, 1))
        rays, mismatch = torch.cat([after, tracked[:, None]], 1), (1.0001 - likeness).clamp(min=1e-4)
        precision = (tracked / ((0.01 + 3 * mismatch) * pixel.square()))[:, None]
        stiffness = (torch.cat([typical / 0.3, torch.ones_like(typical)], 1) / interval).square().repeat_interleave(3, 1)
        least, most = 0.02 * typical, 15 * typical

        # First the step alone, from the last velocity and with the depths as they were.
        shift, turn = (velocity * interval).chunk(2, 1)
        last, seen = torch.cat([rotation_matrix(turn), shift.unsqueeze(2)], 2)[:, None], before[:, None]
        for tolerance in (1e4, 50.0):
            last = adjust(rays, seen, precision, tolerance, last, stiffness, depths, information).poses
        optical_axis, advance = last.select(2, 2).split(3, 2)
        depths = optical_axis.bmm(rays).squeeze(1) * depths / (1 - depths * advance.squeeze(1)).clamp(min=0.5)
        depths = torch.maximum(depths, least)

        # Then the whole window. Its depths are held only loosely, so that an early mistake does not last.
        (kept_rotations, kept_shifts), (kept_seen, witnessed) = kept_poses.split(3, 3), sightings.split(2, 2)
        poses = torch.cat([last, kept_rotations @ last + torch.constant_pad_nd(kept_shifts, [3, 0])], 1)
        seen, witnessed = torch.cat([seen, kept_seen], 1), witnessed.squeeze(2)
        kept_precision = witnessed * precision / (1 + 8 * ages.unsqueeze(2))
        firmness = 4 / typical.square().addcmul(depths, depths)
        first = adjust(rays, seen, torch.cat([precision, kept_precision], 1), 20.0, poses, stiffness, depths, firmness)
        settled, depth_innovation = first.depths.clamp(least, most), (first.depths - depths).square() * information

        speed = length((after - before).mT) / pixel
        evidence = _evidence(
            tracked, fresh, mismatch, contrast, speed, witnessed, first.squares, depth_innovation, settled / typical
        )
        hidden = self.cell(evidence.flatten(0, 1), track_states.narrow(2, 2, self.cell.hidden_size).flatten(0, 1))
        hidden = hidden.unflatten(0, tracked.shape)
        in_step, in_kept, in_depth = (4 * (self.trust(hidden) / 2).tanh()).exp().mT.chunk(3, 1)
        precision = torch.cat([precision * in_step, kept_precision * in_kept], 1)
        final = adjust(rays, seen, precision, 10.0, first.poses, stiffness, settled, firmness * in_depth.squeeze(1))
        settled = final.depths.clamp(least, most)
        stretch = _stretch(depths, settled, tracked * information * depths.square(), typical)
        rotations, shifts = final.poses.split(3, 3)
        shifts = shifts * stretch.view(-1, 1, 1, 1)
        step = torch.cat([shifts[:, 0].squeeze(2), rotation_vector(rotations[:, 0])], 1)

        # Gradients run back in time through the GRU only; through the geometry they are costly and erratic.
        depths, squares = settled / stretch, first.squares[:, :1].detach()
        known = torch.stack([depths, final.depth_information.reciprocal().addcmul(depths, depths, value=0.03**2).reciprocal()], 2)
        kept = Kept(sightings.mT, torch.cat([rotations, shifts], 3)[:, 1:].detach(), ages)
        kept, known = renew(kept, rays.mT, known.detach(), kept_precision / (1 + squares / 10) ** 2, typical, self.directions)
        track_states, agreeing = torch.cat([known, hidden], 2) * tracked.unsqueeze(2), (tracked * (squares[:, 0] < 25)).sum(1)
        covariance = torch.linalg.inv_ex(final.information)[0][:, :6, :6]
        return step, covariance, agreeing, track_states, kept.sightings, kept.poses, kept.ages, step.detach() / interval


def _evidence(
    tracked: Tensor,
    fresh: Tensor,
    mismatch: Tensor,
    contrast: Tensor,
    speed: Tensor,
    witnessed: Tensor,
    squares: Tensor,
    depth_innovation: Tensor,
    nearness: Tensor,
) -> Tensor:
    """What the GRU is told of each track, all of it about -1 to 1 and free of the unit of length."""
    witnesses = witnessed.sum(1)
    sizes = (torch.stack([speed, squares[:, 0], squares[:, 1:].sum(1) / (witnesses + 1e-3), depth_innovation], 1) + 0.1).log()
    usual_misfit = (sizes[:, 1] * tracked).sum(1, True) / (tracked.sum(1, True) + 1)
    looks = torch.stack([0.6 * mismatch.log() + 3, contrast.log1p() - 2], 1)
    history = torch.stack([nearness.log(), witnesses, fresh + fresh, usual_misfit.expand_as(tracked)], 1)
    return torch.cat([looks, sizes, history], 1).mT / 2


def _stretch(carried: Tensor, solved: Tensor, sureness: Tensor, typical: Tensor) -> Tensor:
    """The factor by which a solve changed the unit of length, as told by the tracks whose depth was sure before it."""
    changes = (solved / carried).log()
    weights = sureness / (sureness + 100) / (1 + 25 * changes**2)
    change = (weights * changes).sum(1, True) / (weights.sum(1, True) + 1e-6)
    # The unit wanders while the camera only turns. It is drawn back once the scene seems under 1 or over 25 units away.
    return (change + 0.05 * nn.functional.softshrink((5 * typical).log(), 1.6)).exp()


def _depth_priors(positions: Tensor, depths: Tensor, information: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A new track borrows the inverse depth of its neighbours. The very first put the scene five units away."""
    known, logarithms = information.sign(), (depths + 1e-9).log()
    votes = torch.stack([known * logarithms, known], 1)
    total, count = votes.sum(2).chunk(2, 1)
    typical = (total - 1.6e-3) / (count + 1e-3)
    squares = (100 * positions * positions).sum(1, True) + 0.5
    total, count = votes.bmm((squares + squares.mT).baddbmm(positions.mT, positions, alpha=-200).pow(-2)).unbind(1)
    borrowed, typical, sure = (total.add(typical, alpha=1e-3) / (count + 1e-3)).exp(), typical.exp(), known.to(torch.bool)
    return depths.where(sure, borrowed), information.where(sure, 4 / typical.square().addcmul(borrowed, borrowed)), typical
