"""The frames that APR learns from: decoded and shrunk once, into a file that the system pages as it needs."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from posefusion_ros.absolute.apr.regressor import Regressor
from posefusion_ros.absolute.apr.warping import as_seen_by
from posefusion_ros.drives.drive import Drive, Frame
from posefusion_ros.geometry.camera import Camera, Rectifier
from posefusion_ros.geometry.pose import Array, Pose
from posefusion_ros.geometry.trajectory import Trajectory
from posefusion_ros.settings.apr_training import AprTrainSettings
from posefusion_ros.threads import ahead
from posefusion_ros.training.task import Job

VALIDATION_STRETCHES = 10
"""One stretch at a drive's end would often be the only visit to a place."""


@dataclass(frozen=True)
class Frames:
    images: Array
    poses: Pose
    firsts: Array
    """For each frame, the first of its drive."""
    held_back: Array

    def windows(self, rows: Array, length: int) -> Tensor:
        """Each of these frames after those before it."""
        return torch.from_numpy(self.images[np.maximum(rows[:, None] + np.arange(1 - length, 1), self.firsts[rows, None])])


def read_frames(job: Job[AprTrainSettings], routes: Sequence[Trajectory], camera: Camera, network: Regressor) -> Frames:
    def shrink(rectify: Rectifier, frame: Frame) -> tuple[int, Array]:
        image = torch.tensor(as_seen_by(camera, rectify.pinhole, rectify(frame.image)))
        return frame.stamp, network.shrink(image[None, None])[0, 0].round().byte().numpy()

    def read(drive: Drive, route: Trajectory) -> Pose:
        frames, stamps = ahead(partial(shrink, Rectifier(drive.camera)), drive.frames(set(route.stamps.tolist()))), []
        for stamp, image in tqdm(frames, f"Reading {drive.path.name}", len(route), unit=" frames", disable=None, leave=False):
            stamps.append(stamp)
            store.write(image.tobytes())
        return route.poses[np.isin(route.stamps, stamps)]

    with tempfile.TemporaryFile(dir=job.cache) as store:
        poses = [read(drive, route) for drive, route in zip(job.drives, routes, strict=True)]
        store.flush()
        counts, size = list(map(len, poses)), network.shrink(torch.zeros(1, 1, camera.height, camera.width)).shape[2:]
        images = np.memmap(store, np.uint8, "r", shape=(sum(counts), *size))
    held_back = np.concatenate([job.held_back(count, VALIDATION_STRETCHES) for count in counts])
    return Frames(images, np.concatenate(poses), np.repeat(np.cumsum(counts) - counts, counts), held_back)
