"""Training the RPR network on flow with known motion."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from posefusion_ros.drives.drive import Drive
from posefusion_ros.geometry.pose import Array, invert, to_step
from posefusion_ros.mapping.keyframes import posed_frames
from posefusion_ros.networks.rotations import length
from posefusion_ros.relative.flow import FlowTracker
from posefusion_ros.relative.network import RprNetwork, blank_memory, flow_inputs
from posefusion_ros.training.loop import Streams, carried, optimize

BATCH, CHUNK = 24, 12
Run = tuple[Tensor, ...]
"""Unbroken flow: the network's two inputs and the true step, for each frame."""


def record_flow(drive: Drive) -> Iterator[Run]:
    route, tracker = posed_frames(drive), FlowTracker(drive.camera)
    rows: list[tuple[Array, ...]] = []
    poses, previous = dict(zip(route.stamps.tolist(), route.poses, strict=True)), np.eye(4)
    for flow in filter(None, map(tracker.track, drive.frames(poses.keys()))):
        if flow.broken:
            yield from _stacked(rows)
            rows = []
        rows.append((*flow_inputs(flow), to_step(invert(previous) @ poses[flow.stamp]).astype(np.float32)))
        previous = poses[flow.stamp]
    yield from _stacked(rows)


def _stacked(rows: list[tuple[Array, ...]]) -> Iterator[Run]:
    if len(rows) > 1:
        yield tuple(torch.from_numpy(np.array(column)) for column in zip(*rows, strict=True))


def drift(steps: Tensor, truth: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Errors (batch, frames, 6) after one scale is fitted to each window, that scale, and a size to judge the errors by."""
    shifts, true_shifts = steps[..., :3], truth[..., :3]
    scale = (length(true_shifts).sum(1) + 1e-4) / (length(shifts).sum(1) + 1e-4)
    errors = torch.cat([shifts * scale[:, None, None], steps[..., 3:]], 2) - truth
    return errors, scale, length(true_shifts).mean(1)


def train_rpr(network: RprNetwork, runs: Sequence[Run], steps: int, seed: int, learning_rate: float) -> None:
    streams = Streams([len(run[0]) for run in runs], BATCH, CHUNK, 0.08, np.random.default_rng(seed))
    tracks, frames, truth = (torch.cat(column) for column in zip(*runs, strict=True))
    memory, last_scale, was_moving = list(blank_memory(BATCH)), torch.ones(BATCH), torch.zeros(BATCH)

    def next_loss() -> Tensor:
        nonlocal last_scale, was_moving
        rows, anew = streams.next()
        memory[:] = carried(memory, blank_memory(BATCH), anew)
        estimates = []
        for row in rows.T[1:]:
            step, _, _, *memory[:] = network(tracks[row], frames[row], *memory)
            estimates.append(step)
        errors, scale, stride = drift(torch.stack(estimates, 1), truth[rows[:, 1:]])
        # A window in which the camera stands still has no scale to fit.
        moving = stride / (stride + 0.002)

        def cost(errors: Tensor, frames: float) -> Tensor:
            shift = length(errors[..., :3]) / (0.05 * frames * (stride[:, None] + 0.002))
            return (moving[:, None] * shift.log1p() + (length(errors[..., 3:]) / (2e-4 * frames)).log1p()).mean()

        wander = (~anew * was_moving * moving * ((scale / last_scale).log().abs() / 0.05).log1p()).mean()
        last_scale, was_moving = scale.detach().nan_to_num(1), moving
        return cost(errors, 1) + cost(errors.sum(1, True), CHUNK / 2) + wander

    optimize(network, next_loss, steps, learning_rate)
