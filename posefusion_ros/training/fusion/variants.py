"""Recorded estimates, and copies of them that stand for harder drives and for other absolute sources."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

from posefusion_ros.estimates import Fix, Motion
from posefusion_ros.fusion.filtering.algebra import applied
from posefusion_ros.fusion.filtering.measurements import UNSTATED_FIX_COVARIANCE, observation_of
from posefusion_ros.geometry.pose import Array, Pose, from_step, make_pose

UNEVEN_SHARE = 0.5
WARM_UP = 100


@dataclass(frozen=True)
class Sample:
    fix: Fix | None
    motion: Motion
    truth: Pose


Recording = Sequence[Sample]


def variants(samples: Recording, count: int, random: Generator) -> Iterator[Recording]:
    """The recording itself, and then in turn copies with gaps, from another source, and with jitter."""
    yield samples
    for change in islice(cycle([with_dropouts, from_another_source, with_jitter]), count - 1):
        yield change(on_uneven_floor(samples, random) if random.random() < UNEVEN_SHARE else samples, random)


def on_uneven_floor(samples: Recording, random: Generator) -> Recording:
    """The simulator's floors are flat. A real one has waves of up to a centimetre, a few metres long, and perhaps a ramp."""
    positions = np.array([sample.truth[:3, 3] for sample in samples])
    driven = np.linalg.norm(np.diff(positions, axis=0, prepend=positions[:1]), axis=1).cumsum()
    waves = np.sin(2 * np.pi * (driven[:, None] / random.uniform(2, 12, 3) + random.random(3))).sum(1) / 1.5**0.5
    ramp = (driven - random.uniform(0, driven[-1])).clip(0, random.uniform(1, 10)) * random.normal(0, 0.02)
    rises = 10 ** random.uniform(-3.3, -2) * waves + (random.random() < 0.3) * ramp
    return [
        Sample(s.fix and replace(s.fix, map_from_camera=lift @ s.fix.map_from_camera), s.motion, lift @ s.truth)
        for s, lift in zip(samples, make_pose(np.eye(3), np.outer(rises, (0, 0, 1))), strict=True)
    ]


def with_jitter(samples: Recording, random: Generator) -> Recording:
    """Noise that is new on every frame, as compressed video adds and the simulator does not."""
    offsets = _offsets(_own_roots(samples) * random.uniform(0.1, 0.5), random.normal(size=(len(samples), 6)))
    return [
        replace(sample, fix=replace(sample.fix, map_from_camera=sample.fix.map_from_camera @ offset)) if sample.fix else sample
        for sample, offset in zip(samples, offsets, strict=True)
    ]


def with_dropouts(samples: Recording, random: Generator) -> Recording:
    silent = np.zeros(len(samples), bool)
    for start in random.integers(len(samples), size=1 + len(samples) // 150):
        silent[start : start + random.integers(1, 40)] = True
    return [replace(sample, fix=None) if drop else sample for sample, drop in zip(samples, silent, strict=True)]


def from_another_source(samples: Recording, random: Generator) -> Recording:
    """Noisier and often sparser fixes with heavy tails, as markers, a per-frame lookup or a regression network give."""
    count = len(samples)
    noise = lasting_noise(count, random.choice([0, 0, 0.5, 0.9, 0.97]), random)
    if looked_up := random.random() < 0.4:
        # A lookup is unsure in the same directions as the recorded fix, only more so.
        roots = _own_roots(samples) * random.uniform(1.4, 7)
    else:
        metres = np.exp(random.uniform(np.log(1.4e-3), np.log(0.7)))
        roots = np.tile(np.diag(np.repeat([metres, min(metres * random.uniform(0.07, 0.8), 0.08)], 3)), (count, 1, 1))
    stated = not looked_up and random.random() < 0.3
    covariances = roots**2 * random.uniform(0.5, 2) + 1e-3 * UNSTATED_FIX_COVARIANCE if stated else [None] * count
    sent = (np.arange(count) % random.choice([1, 1, 1, 2, 5]) == 0) & (random.random(count) > 0.05)
    plain_flow = random.random() < 0.3
    return [
        Sample(
            Fix(sample.motion.stamp, sample.fix.map_from_camera @ offset, covariance) if sample.fix and send else None,
            replace(sample.motion, covariance=None) if plain_flow else sample.motion,
            sample.truth,
        )
        for sample, offset, covariance, send in zip(samples, _offsets(roots, noise), covariances, sent, strict=True)
    ]


def lasting_noise(count: int, memory: float, random: Generator) -> Array:
    """Steps with heavy tails and a standard deviation of 1. `memory` is the correlation of each with the last."""
    shocks = random.standard_t(4, (WARM_UP + count, 6)) / 2**0.5
    return np.asarray(lfilter([(1 - memory**2) ** 0.5], [1, -memory], shocks, axis=0)[WARM_UP:])


def _own_roots(samples: Recording) -> Array:
    return np.asarray(np.linalg.cholesky([observation_of(sample.fix).covariance for sample in samples]))


def _offsets(roots: Array, noise: Array) -> Pose:
    errors = applied(roots, noise)
    return from_step(np.hstack([errors[:, :3], errors[:, 3:].clip(-0.2, 0.2)]))
