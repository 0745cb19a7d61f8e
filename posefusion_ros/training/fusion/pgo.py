"""Tuning the pose graph's weights. They are so few that finite differences give their gradient."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from posefusion_ros.errors import PosefusionError
from posefusion_ros.fusion.graph import pgo
from posefusion_ros.fusion.inputs import Inputs
from posefusion_ros.fusion.methods import classical_tracker
from posefusion_ros.geometry.pose import Array, Pose
from posefusion_ros.geometry.steps import steps_between
from posefusion_ros.settings import FusionSettings
from posefusion_ros.settings.fusion_training import FusionTrainSettings
from posefusion_ros.training.fusion.losses import inaccuracy
from posefusion_ros.training.fusion.variants import Recording, from_another_source
from posefusion_ros.training.task import Export, Job, Task

BATCH = 2
FORMS = {pgo.OFFLINE: (pgo.CHUNK, pgo.CHUNK, 1), pgo.CAUSAL: (pgo.WINDOW, 1, 4)}
"""The frames in a graph, how many of the newest are published, and the graphs drawn for each one of the batch."""
NUDGE = 0.05


class Weights(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.logarithms = nn.Parameter(torch.zeros(pgo.WEIGHTS_SHAPE))

    def forward(self) -> Tensor:
        return self.logarithms.clamp(-5, 5)


def _cost(chain: pgo.Node, truth: Pose, weights: Array, published: int) -> float:
    poses, truth = pgo.solve(chain, weights)[-published:], truth[-published:]
    errors, fix_errors = (torch.from_numpy(steps_between(found, truth)) for found in (poses, chain.fix[-published:]))
    return inaccuracy(errors, fix_errors, torch.from_numpy(chain.fixed[-published:, None])).mean().item()


def pgo_task(job: Job[FusionTrainSettings], training: Sequence[Recording], held_back: Sequence[Recording]) -> Task:
    network, tracker = Weights(), classical_tracker(FusionSettings(device="cpu"), job.site)
    nodes, poses = [], []
    for recording in training:
        for samples in (recording, from_another_source(recording, job.random)):
            frames = (Inputs(sample.motion.stamp, sample.fix, sample.motion) for sample in samples)
            for (node, _), sample in zip(pgo.nodes_along(tracker, frames), samples, strict=True):
                if node:
                    nodes.append(node)
                    poses.append(sample.truth)
    if len(nodes) < pgo.WINDOW:
        raise PosefusionError("the drives hold too few tracked frames; record longer, inside the mapped area")
    every, truth = pgo.stacked(nodes), np.array(poses)
    firsts = np.maximum.accumulate(np.where(every.begins, np.arange(len(nodes)), 0))

    def sampled_loss(form: int) -> Tensor:
        (frames, published, _), newest = FORMS[form], job.random.integers(len(nodes))
        rows = slice(max(firsts[newest], newest + 1 - frames), newest + 1)
        chain = pgo.Node(*(values[rows] for values in every))
        weights = network()[form, pgo.states_covariance(chain)]
        tried = weights.detach().numpy() + NUDGE * np.eye(len(weights) + 1, len(weights), -1)
        cost, *nudged = (_cost(chain, truth[rows], values, published) for values in tried)
        return cost + ((torch.tensor(nudged) - cost) / NUDGE * (weights - weights.detach())).sum()

    def next_loss() -> Tensor:
        batch = job.settings.batch or BATCH
        return torch.stack([sampled_loss(form) for form, (*_, graphs) in FORMS.items() for _ in range(batch * graphs)]).mean()

    return Task(network, next_loss, None, lambda: Export(network, [()], {"head": "weights"}), 8e-2)
