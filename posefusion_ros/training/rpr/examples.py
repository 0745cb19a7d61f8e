"""What both RPR networks learn from: flow with known motion."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from torch import nn

from posefusion_ros.files import MODELS
from posefusion_ros.geometry.pose import Pose, invert
from posefusion_ros.mapping.keyframes import posed_frames
from posefusion_ros.pipeline import flows
from posefusion_ros.settings.rpr_training import RprTrainSettings
from posefusion_ros.training.task import Job
from posefusion_ros.vision.flow import Flow


class Example(NamedTuple):
    flow: Flow
    previous_from_camera: Pose
    """Meaningless where the flow is broken, as it is at the start of each drive."""
    held_back: bool


def examples(job: Job[RprTrainSettings]) -> Iterator[Example]:
    for drive in job.drives or (drive for _, drive in job.simulated()):
        route, previous = posed_frames(drive), np.eye(4)
        rows, held_back = {stamp: row for row, stamp in enumerate(route.stamps.tolist())}, job.held_back(len(route))
        for flow in flows(drive, drive.frames(rows.keys())):
            if flow.repeated:
                continue
            pose = route.poses[rows[flow.stamp]]
            yield Example(flow, invert(previous) @ pose, bool(held_back[rows[flow.stamp]]))
            previous = pose


def load_start(job: Job[RprTrainSettings], network: nn.Module) -> bool:
    """Whether the network now holds trained weights."""
    return job.load_start(network, MODELS / f"{job.settings.stem}.pt" if job.drives and job.settings.pretrained else None)
