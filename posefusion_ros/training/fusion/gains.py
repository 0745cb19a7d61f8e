"""Training what sets the filter's noise levels, through the filter itself."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from posefusion_ros.errors import PosefusionError
from posefusion_ros.estimates import SECOND
from posefusion_ros.fusion.filtering.algebra import Algebra
from posefusion_ros.fusion.filtering.evidence import EVIDENCE
from posefusion_ros.fusion.filtering.filter import Filter
from posefusion_ros.fusion.filtering.measurements import motion_between, observation_of, step_of
from posefusion_ros.fusion.filtering.networks import LAYERS, UNITS, ClassicalGains, GainNetwork
from posefusion_ros.fusion.filtering.state import State
from posefusion_ros.networks.rotations import rotation_matrix, rotation_vector
from posefusion_ros.settings import FusionSettings
from posefusion_ros.settings.fusion_training import FusionTrainSettings
from posefusion_ros.training.fusion.losses import dishonesty, inaccuracy
from posefusion_ros.training.fusion.variants import Recording, variants
from posefusion_ros.training.streams import Streams, carried
from posefusion_ros.training.task import Export, Job, Task

BATCH, TIMESTEPS, VARIANTS = 96, 16, 9
MEAN_WALK = 300
"""Frames that the filter runs before it is started somewhere else."""
FLOW_LOST = (0,) * 13 + (0.1, 0.4, 1)
"""The share of its relative poses that a variant loses is drawn from these."""
OWN_POSE_WEIGHT = 0.2
"""Of the filter's own error. Where the fix is published in its place, nothing else would teach it."""
TORCH = Algebra(torch, rotation_matrix, rotation_vector, torch.no_grad)
T = TypeVar("T", bound=tuple[Any, ...])


class Truth(NamedTuple):
    rotation: Any
    position: Any
    interval: Any


def in_batches(network: GainNetwork | ClassicalGains) -> Filter:
    """As on the robot, the filter is on the CPU, wherever the network is."""
    weights = next(network.parameters())

    def levels(evidence: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        outputs, state = network(evidence.to(weights), hidden.to(weights))
        return outputs.cpu().double(), state.cpu()

    return Filter(levels, network.hidden_shape, TORCH)


def stacked(items: Sequence[T]) -> T:
    """Named tuples of arrays, as one of tensors."""
    return _like(items[0], (torch.from_numpy(np.array(values, float)) for values in zip(*items, strict=True)))


def _chained(batches: Sequence[T]) -> T:
    return _like(batches[0], map(torch.cat, zip(*batches, strict=True)))


def _at(batch: T, rows: Tensor) -> T:
    return _like(batch, (values[rows] for values in batch))


def _like(named: T, values: Iterable[Tensor]) -> T:
    return type(named)(*values)


class Walks:
    """The filter, run along many stretches of the recordings at once."""

    def __init__(self, kalman: Filter, recordings: Sequence[Recording], random: Generator) -> None:
        self._filter = kalman
        self._state: State | None = None
        self._lengths: list[int] = []
        truths, flows, fixes = [], [], []
        for recording in recordings:
            steps = [None, *(motion_between(earlier.motion, later.motion) for earlier, later in pairwise(recording))]
            stamps = np.array([sample.motion.stamp for sample in recording])
            intervals = torch.from_numpy(np.diff(stamps, prepend=stamps[0] - SECOND)[:, None] / SECOND)
            for samples in variants(recording, VARIANTS, random):
                lost = random.random(len(steps)) < random.choice(FLOW_LOST)
                frames, poses = zip(steps, lost, samples, strict=True), torch.tensor(np.array([s.truth for s in samples]))
                flows.append(stacked([step_of(None if drop else step, s.motion.covariance) for step, drop, s in frames]))
                fixes.append(stacked([observation_of(sample.fix) for sample in samples]))
                truths.append(Truth(poses[:, :3, :3], poses[:, :3, 3], intervals))
                self._lengths += _run_lengths(samples)
        self._truths, self._flows, self._fixes = _chained(truths), _chained(flows), _chained(fixes)

    def streams(self, batch: int, timesteps: int, random: Generator) -> Streams:
        return Streams(self._lengths, batch, timesteps, timesteps / MEAN_WALK, random, self._fixes.present[:, 0].numpy() > 0)

    def loss(self, streams: Streams, fine: float) -> Tensor:
        rows, anew = streams.next()
        started = self._filter.start(_at(self._fixes, rows[:, 0]))
        state, states = State(*carried(self._state or started, started, anew)), []
        for row in rows.T[1:]:
            state = self._filter.advance(state, self._truths.interval[row], _at(self._flows, row), _at(self._fixes, row))
            states.append(state)
        self._state = state
        every, frames = _chained(states), rows.T[1:].flatten()
        fixes, truths = _at(self._fixes, frames), _at(self._truths, frames)
        errors, own, of_fixes = (TORCH.step_between(poses, truths) for poses in (self._filter.published(every), every, fixes))
        losses = inaccuracy(errors, of_fixes, fixes.present, fine) + OWN_POSE_WEIGHT * inaccuracy(own, of_fixes, 0.0)
        return (losses + dishonesty(errors.detach(), every.reported)).mean()


def _run_lengths(samples: Recording) -> list[int]:
    """Of the stretches that fusion would filter without starting afresh."""
    starts, fixed_at, patience = [0], samples[0].motion.stamp, FusionSettings().max_coast_time * SECOND
    for index, (earlier, later) in enumerate(pairwise(samples), 1):
        if earlier.motion.epoch != later.motion.epoch or later.motion.stamp - fixed_at > patience:
            starts.append(index)
        fixed_at = later.motion.stamp if later.fix else fixed_at
    return np.diff([*starts, len(samples)]).tolist()


def gains_task(job: Job[FusionTrainSettings], training: Sequence[Recording], held_back: Sequence[Recording]) -> Task:
    settings, classical = job.settings, job.settings.model == "kalman"
    network = ClassicalGains() if classical else GainNetwork(settings.model, settings.units or UNITS, settings.layers or LAYERS)
    network.to(job.device)
    sizes = settings.batch or BATCH, settings.timesteps or TIMESTEPS
    walks = Walks(in_batches(network), training, job.random)
    streams, validation_loss = walks.streams(*sizes, job.random), None
    # A short drive's end may hold no whole window.
    with suppress(PosefusionError):
        if held_back:
            checks = Walks(in_batches(network), held_back, job.random)
            checks.streams(*sizes, job.random)

            def validation_loss() -> Tensor:
                return checks.loss(checks.streams(*sizes, np.random.default_rng(0)), settings.harm_fine)

    def export() -> Export:
        probe = torch.rand(2, EVIDENCE), torch.rand(2, *network.hidden_shape)
        return Export(network, [probe], {"head": "gains", "evidence": EVIDENCE, "hidden_shape": network.hidden_shape})

    return Task(network, lambda: walks.loss(streams, settings.harm_fine), validation_loss, export, 5e-2 if classical else 1e-2)
