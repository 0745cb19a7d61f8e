"""Training flow-gru along unbroken runs of flow."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from posefusion_ros.geometry.pose import Array, to_step
from posefusion_ros.networks.rotations import length
from posefusion_ros.relative.gru.network import RprNetwork, blank_memory, flow_inputs
from posefusion_ros.settings.rpr_training import RprTrainSettings
from posefusion_ros.training.rpr.examples import examples, load_start
from posefusion_ros.training.streams import Streams, carried
from posefusion_ros.training.task import Export, Job, Task

BATCH, CHUNK = 24, 12
PRETRAINING_RATE, FINE_TUNING_RATE = 1e-2, 1e-3
Run = tuple[Tensor, ...]
"""Unbroken flow: the network's two inputs and the true step, for each frame."""


def prepare(job: Job[RprTrainSettings]) -> Task:
    network = RprNetwork()
    rate = FINE_TUNING_RATE if load_start(job, network) else PRETRAINING_RATE
    network.to(job.device)
    runs = list(_runs(job))
    learned = [run for run, held_back in runs if not held_back]
    unseen = [run for run, held_back in runs if held_back and len(run[0]) > CHUNK]
    walks = Walks(network, learned, job.settings.batch or BATCH, job.random)

    def validation_loss() -> Tensor:
        judged = Walks(network, unseen, BATCH, np.random.default_rng(0))
        return (judged.next_loss() + judged.next_loss()) / 2

    tracks, frames, _ = max(learned, key=lambda run: len(run[0]))
    export = Export(network, [(tracks[1:2], frames[1:2], *blank_memory(1))], frozen=True)
    return Task(network, walks.next_loss, validation_loss if unseen else None, lambda: export, rate)


def _runs(job: Job[RprTrainSettings]) -> Iterator[tuple[Run, bool]]:
    """Each run, and whether it is held back."""
    rows: list[tuple[Array, ...]] = []
    held_back = False
    for example in examples(job):
        if rows and (example.flow.broken or example.held_back != held_back):
            yield _stacked(rows), held_back
            rows = []
        rows.append((*flow_inputs(example.flow), to_step(example.previous_from_camera).astype(np.float32)))
        held_back = example.held_back
    if rows:
        yield _stacked(rows), held_back


def _stacked(rows: list[tuple[Array, ...]]) -> Run:
    return tuple(torch.from_numpy(np.array(column)) for column in zip(*rows, strict=True))


class Walks:
    """A batch of walks along the runs, each with the network's memory of it."""

    def __init__(self, network: RprNetwork, runs: Sequence[Run], batch: int, random: Generator) -> None:
        self._network, self._streams = network, Streams([len(run[0]) for run in runs], batch, CHUNK, 0.08, random)
        self._device = device = next(network.parameters()).device
        self._tracks, self._frames, self._truth = (torch.cat(column).to(device) for column in zip(*runs, strict=True))
        self._memory = self._blank = [part.to(device) for part in blank_memory(batch)]
        self._scale, self._moving = torch.ones(batch, device=device), torch.zeros(batch, device=device)

    def next_loss(self) -> Tensor:
        rows, anew = (part.to(self._device) for part in self._streams.next())
        self._memory = carried(self._memory, self._blank, anew)
        estimates = []
        for row in rows.T[1:]:
            step, _, _, *self._memory = self._network(self._tracks[row], self._frames[row], *self._memory)
            estimates.append(step)
        errors, scale, stride = _drift(torch.stack(estimates, 1), self._truth[rows[:, 1:]])
        # A window in which the camera stands still has no scale to fit.
        moving = stride / (stride + 0.002)

        def cost(errors: Tensor, frames: float) -> Tensor:
            shift = length(errors[..., :3]) / (0.05 * frames * (stride[:, None] + 0.002))
            return (moving[:, None] * shift.log1p() + (length(errors[..., 3:]) / (2e-4 * frames)).log1p()).mean()

        wander = (~anew * self._moving * moving * ((scale / self._scale).log().abs() / 0.05).log1p()).mean()
        self._scale, self._moving = scale.detach().nan_to_num(1), moving
        return cost(errors, 1) + cost(errors.sum(1, True), CHUNK / 2) + wander


def _drift(steps: Tensor, truth: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Errors (batch, frames, 6) after one scale is fitted to each window, that scale, and a size to judge the errors by."""
    shifts, true_shifts = steps[..., :3], truth[..., :3]
    scale = (length(true_shifts).sum(1) + 1e-4) / (length(shifts).sum(1) + 1e-4)
    errors = torch.cat([shifts * scale[:, None, None], steps[..., 3:]], 2) - truth
    return errors, scale, length(true_shifts).mean(1)
