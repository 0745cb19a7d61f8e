"""Training the fusion network through the filter, on what the other two estimators really output."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.random import Generator
from scipy.signal import lfilter
from torch import Tensor

from posefusion_ros.absolute.localizer import MapLocalizer
from posefusion_ros.drives.drive import Drive
from posefusion_ros.estimates import SECOND, Fix, Motion
from posefusion_ros.fusion import filter as kalman
from posefusion_ros.fusion.inputs import batch_of_one, motion_between, observation_of, step_of
from posefusion_ros.fusion.network import FusionNetwork
from posefusion_ros.geometry.pose import Pose, from_step
from posefusion_ros.mapping.keyframes import posed_frames
from posefusion_ros.mapping.site import Site
from posefusion_ros.networks.rotations import length
from posefusion_ros.relative.estimator import RelativeEstimator
from posefusion_ros.relative.flow import FlowTracker
from posefusion_ros.settings import AbsoluteSettings, FusionSettings
from posefusion_ros.training.loop import Streams, carried, optimize

BATCH, CHUNK = 96, 24
VARIANTS = 9
"""Of each recording: two in three keep this package's own fixes, and the rest stand for other absolute sources."""
FLOW_LOST = (0,) * 13 + (0.1, 0.4, 1)
"""The share of its relative poses that a variant loses is drawn from these."""
HARM_WEIGHT = 0.5
"""Making a fix worse costs this much more than bettering it gains."""
TAIL = 30
"""Degrees of freedom of the Student's t that the covariance is fitted as."""


@dataclass(frozen=True)
class Sample:
    fix: Fix | None
    motion: Motion
    truth: Pose


def record_estimates(site: Site, drive: Drive, odometer: RelativeEstimator) -> list[Sample]:
    route, localizer = posed_frames(drive), MapLocalizer(site, AbsoluteSettings())
    poses = dict(zip(route.stamps.tolist(), route.poses, strict=True))
    flows = filter(None, map(FlowTracker(drive.camera).track, drive.frames(poses.keys())))
    return [Sample(localizer.locate(flow), odometer.advance(flow), poses[flow.stamp]) for flow in flows]


def _with_dropouts(samples: Sequence[Sample], random: Generator) -> list[Sample]:
    silent = np.zeros(len(samples), bool)
    for start in random.integers(len(samples), size=1 + len(samples) // 150):
        silent[start : start + random.integers(1, 40)] = True
    return [replace(sample, fix=None) if drop else sample for sample, drop in zip(samples, silent, strict=True)]


def _from_another_source(samples: Sequence[Sample], random: Generator) -> list[Sample]:
    """Noisier, sparser fixes with outliers and no covariance, as markers or a per-frame lookup give."""
    count, memory = len(samples), random.choice([0, 0.5, 0.9])
    size = np.exp(random.uniform(np.log(1e-3), np.log(0.15))) * np.repeat([1, random.uniform(0.07, 0.8)], 3)
    errors = lfilter([(1 - memory**2) ** 0.5], [1, -memory], random.standard_t(4, (count, 6)), axis=0) * size.clip(max=0.15)
    errors[:, 3:] = errors[:, 3:].clip(-0.1, 0.1)
    sent = (np.arange(count) % random.choice([1, 1, 1, 2, 5]) == 0) & (random.random(count) > 0.05)
    plain_flow = random.random() < 0.3
    return [
        Sample(
            Fix(sample.motion.stamp, sample.fix.map_from_camera @ from_step(error)) if sample.fix and send else None,
            replace(sample.motion, covariance=None) if plain_flow else sample.motion,
            sample.truth,
        )
        for sample, error, send in zip(samples, errors, sent, strict=True)
    ]


def _runs(samples: Sequence[Sample], flow_lost: float, random: Generator) -> Iterator[list[tuple[Tensor, ...]]]:
    """The stretches that fusion would filter without starting afresh, as one row of tensors for each frame."""
    rows: list[tuple[Tensor, ...]] = []
    fixed_at, previous = 0, None
    for sample in samples:
        motion, stamp = motion_between(previous, sample.motion), sample.motion.stamp
        if rows and (motion is None or stamp - fixed_at > FusionSettings().max_coast_time * SECOND):
            yield rows
            rows = []
        fixed_at = stamp if sample.fix else fixed_at
        if rows or sample.fix:
            interval = batch_of_one([(stamp - previous.stamp) / SECOND if previous else 1])
            step = step_of(None if random.random() < flow_lost else motion, sample.motion.covariance)
            rows.append((interval, batch_of_one(sample.truth), *step, *observation_of(sample.fix)))
        previous = sample.motion
    yield rows


def train_fusion(network: FusionNetwork, recordings: Sequence[Sequence[Sample]], steps: int, seed: int, rate: float) -> None:
    random = np.random.default_rng(seed)
    variants = (
        _from_another_source(samples, random) if variant % 3 == 2 else _with_dropouts(samples, random) if variant % 3 else samples
        for samples in recordings
        for variant in range(VARIANTS)
    )
    runs = [
        [torch.cat(column) for column in zip(*run, strict=True)]
        for samples in variants
        for run in _runs(samples, random.choice(FLOW_LOST), random)
        if run
    ]
    fixed = np.concatenate([np.zeros(0), *(run[-1][:, 0].numpy() for run in runs)]) > 0
    streams = Streams([len(run[0]) for run in runs], BATCH, CHUNK, 0.1, random, fixed)
    intervals, truth, *columns = (torch.cat(column) for column in zip(*runs, strict=True))
    state: kalman.State | None = None

    def observation(row: Tensor) -> kalman.Observation:
        return kalman.Observation(*(column[row] for column in columns[4:]))

    def next_loss() -> Tensor:
        nonlocal state
        rows, anew = streams.next()
        started = kalman.start(observation(rows[:, 0]))
        state = kalman.State(*carried(state or started, started, anew))
        states = []
        for row in rows.T[1:]:
            flow = kalman.Step(*(column[row] for column in columns[:4]))
            states.append(state := kalman.advance(network, state, intervals[row], flow, observation(row)))
        every, frames = kalman.State(*map(torch.cat, zip(*states, strict=True))), rows.T[1:].flatten()
        fixes, true_pose = observation(frames), (truth[frames, :3, :3], truth[frames, :3, 3])
        errors, fix_errors = (kalman.pose_error(poses.rotation, poses.position, *true_pose) for poses in (every, fixes))
        return _loss(errors, every.reported, fix_errors, fixes.present[:, 0])

    optimize(network, next_loss, steps, rate)


def _loss(errors: Tensor, covariances: Tensor, fix_errors: Tensor, fixed: Tensor) -> Tensor:
    """Logarithms weigh a millimetre at a desk like a centimetre in a hall. The likelihood keeps the covariance honest."""
    floors, weights = torch.tensor([1e-3, 1e-4]), torch.tensor([1, 0.3])
    sizes, fix_sizes = ((length(values.view(-1, 2, 3)) + floors).log() for values in (errors, fix_errors))
    accuracy = ((sizes + HARM_WEIGHT * fixed[:, None] * (sizes - fix_sizes).relu()) * weights).sum(1)
    covariances = covariances + 1e-12 * torch.eye(6)
    squares = (errors.detach() * torch.linalg.solve(covariances, errors.detach())).sum(1).abs()
    surprise = 0.5 * torch.linalg.slogdet(covariances)[1] + (TAIL + 6) / 2 * (squares / TAIL).log1p()
    return (accuracy + 0.04 * surprise).mean()
