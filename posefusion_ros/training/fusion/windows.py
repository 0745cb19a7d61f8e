"""Training a network that regresses a pose from a window of fixes and relative poses."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import pairwise

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from posefusion_ros.errors import PosefusionError
from posefusion_ros.fusion.inputs import Inputs
from posefusion_ros.fusion.regression.networks import ComparisonNetwork, RecurrentPoseNetwork
from posefusion_ros.fusion.regression.windows import OffsetHead, PaperHead, Windows, continues, poses_of
from posefusion_ros.geometry.pose import Array, to_quaternion
from posefusion_ros.geometry.steps import steps_between
from posefusion_ros.settings.fusion import CELLS
from posefusion_ros.settings.fusion_training import FusionTrainSettings
from posefusion_ros.training.fusion.losses import inaccuracy
from posefusion_ros.training.fusion.variants import Recording, from_another_source
from posefusion_ros.training.task import Export, Job, Task

BATCH, TIMESTEPS, UNITS, LAYERS, BETA = 100, 15, 10, 2, 50
VALIDATION_WINDOWS = 500


class Examples:
    """A window for each frame that has a fix."""

    def __init__(self, recordings: Sequence[Recording], timesteps: int) -> None:
        samples = [[sample for sample in recording if sample.fix] for recording in recordings]
        frames = [[Inputs(sample.motion.stamp, sample.fix, sample.motion) for sample in fixed] for fixed in samples if fixed]
        self.poses = poses_of([frame for run in frames for frame in run])
        self.truth = np.array([sample.truth for fixed in samples for sample in fixed])
        self.joined = np.array([joined for run in frames for joined in (False, *(continues(*pair) for pair in pairwise(run)))])
        self._firsts = np.maximum.accumulate(np.where(self.joined, 0, np.arange(len(self.joined))))
        self._timesteps = timesteps

    def draw(self, count: int, random: Generator) -> tuple[Windows, Array]:
        newest = random.integers(len(self.truth), size=count)
        rows = np.maximum(newest[:, None] + np.arange(1 - self._timesteps, 1), self._firsts[newest, None])
        return Windows(*(poses[rows] for poses in self.poses)), self.truth[newest]

    def paper_head(self) -> PaperHead:
        positions = self.truth[:, :3, 3]
        strides = np.linalg.norm(np.diff(self.poses.relative[:, :3, 3], axis=0), axis=1)[self.joined[1:]]
        centre = positions.mean(0)
        return PaperHead(centre.tolist(), float((positions - centre).std()) + 1e-3, float(strides.mean()) + 1e-6)


def _loss(network: nn.Module, head: PaperHead | OffsetHead, windows: Windows, truth: Array, device: torch.device) -> Tensor:
    features = head.encode(windows)
    outputs = network(torch.from_numpy(features).float().to(device)).cpu().double()
    if isinstance(head, OffsetHead):
        wanted = torch.from_numpy(steps_between(windows.absolute[:, -1], truth))
        return inaccuracy(outputs * torch.from_numpy(head.units(features)) - wanted, wanted).mean()
    quaternions = to_quaternion(truth)
    quaternions *= np.where((quaternions * features[:, -1, 3:7]).sum(1, keepdims=True) < 0, -1, 1)
    shifts = outputs[:, :3] * head.spread - torch.from_numpy(truth[:, :3, 3] - head.centre)
    turns = nn.functional.normalize(outputs[:, 3:]) - torch.from_numpy(quaternions)
    return (shifts.square().sum(1) + BETA * turns.square().sum(1)).mean()


def _network(settings: FusionTrainSettings, outputs: int, probe: Tensor) -> nn.Module:
    if settings.model in CELLS:
        return RecurrentPoseNetwork(settings.model, outputs, settings.units or UNITS, settings.layers or LAYERS)
    try:
        network = ComparisonNetwork(settings.model, outputs, probe.shape[1], settings.units, settings.layers)
        network.eval()(probe)
    except (AssertionError, IndexError, RuntimeError, ValueError, ZeroDivisionError) as error:
        raise PosefusionError(
            f"{settings.model} cannot have these sizes ({error}); give more timesteps, or units in multiples of 16"
        ) from error
    return network


def windows_task(job: Job[FusionTrainSettings], training: Sequence[Recording], held_back: Sequence[Recording]) -> Task:
    settings, timesteps = job.settings, job.settings.timesteps or TIMESTEPS

    def examples_of(recordings: Sequence[Recording]) -> Examples:
        coarser = [] if settings.head == "paper" else [from_another_source(samples, job.random) for samples in recordings]
        return Examples([*recordings, *coarser], timesteps)

    examples, checks = examples_of(training), examples_of(held_back)
    if examples.joined.sum() < timesteps:
        raise PosefusionError(f"the drives hold under {timesteps} tracked frames; record longer, inside the mapped area")
    head = examples.paper_head() if settings.head == "paper" else OffsetHead(by_jitter=True)
    probes = [[torch.from_numpy(head.encode(examples.draw(count, job.random)[0])).float()] for count in (2, 1, 5)]
    network = _network(settings, head.outputs, probes[0][0]).to(job.device)
    description = {"head": settings.chosen_head, "timesteps": timesteps, "normalization": asdict(head)}

    def validation_loss() -> Tensor:
        return _loss(network, head, *checks.draw(VALIDATION_WINDOWS, np.random.default_rng(0)), job.device)

    return Task(
        network,
        lambda: _loss(network, head, *examples.draw(max(settings.batch or BATCH, 2), job.random), job.device),
        validation_loss if len(checks.truth) else None,
        lambda: Export(network, probes, description, traced=settings.model not in CELLS),
        2e-2 if settings.model in CELLS else 5e-3,
    )
