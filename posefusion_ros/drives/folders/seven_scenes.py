"""7-Scenes: a seq-NN folder of frame-N.color.png and frame-N.pose.txt, or a scene's TrainSplit.txt or TestSplit.txt."""

import logging
import re

import numpy as np

from posefusion_ros.drives.folders.base import FolderDrive
from posefusion_ros.drives.listing import images_in
from posefusion_ros.drives.tables.pose_rows import are_poses, rows_of_matrices, trajectory_of
from posefusion_ros.errors import PosefusionError
from posefusion_ros.estimates import SECOND
from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.trajectory import Trajectory
from posefusion_ros.text_files import MAX_YAML_BYTES, read_text

FRAME_NAME = re.compile(r"frame-(\d{1,6})\.color\.\w+$")
RATE = 30
SEQUENCE_SPACING = 100_000 * SECOND
"""Sequence N starts at N times this, so a frame has the same stamp in its folder as in a split."""
log = logging.getLogger(__name__)


class SevenScenesDrive(FolderDrive):
    POSE_FILES = ()

    def _list_images(self) -> dict[int, str]:
        if self.path.is_dir():
            sequences = {int("".join(re.findall(r"^seq-(\d{1,4})$", self.path.resolve().name)) or 1): self.path}
        else:
            numbers = sorted(map(int, re.findall(r"sequence(\d{1,4})", read_text(self.path, MAX_YAML_BYTES))))
            sequences = {number: self._folder / f"seq-{number:02d}" for number in numbers}
        images = {}
        for number, folder in sequences.items():
            frames = {int(match[1]): file for file in images_in(folder) if (match := FRAME_NAME.match(file.name))}
            if not frames:
                raise PosefusionError(f"{folder} has no frame-000000.color.png; unzip the sequence there")
            for index, file in frames.items():
                images[number * SEQUENCE_SPACING + index * SECOND // RATE] = file.relative_to(self._folder).as_posix()
        if not images:
            raise PosefusionError(f"{self.path} lists no sequence; give lines such as `sequence1`")
        return images

    def _own_camera(self) -> Camera:
        log.warning("%s has no calibration, so the Kinect's usual focal length of 525 is taken (--calibration)", self.path)
        return Camera(640, 480, 525, 525, 319.5, 239.5)

    def _own_poses(self) -> Trajectory:
        files = {stamp: self._folder / FRAME_NAME.sub(r"frame-\1.pose.txt", name) for stamp, name in self.images.items()}
        files = {stamp: file for stamp, file in files.items() if file.is_file()}
        if not files:
            return super()._own_poses()
        matrices = []
        for file in files.values():
            try:
                matrices.append(np.reshape([float(word) for word in read_text(file, MAX_YAML_BYTES).split()], (4, 4)))
            except ValueError:
                raise PosefusionError(f"{file} is not a 4x4 matrix; restore it, or remove it") from None
        rows = rows_of_matrices(np.array(matrices))
        if not are_poses(rows).all():
            log.warning("%s: left out %d pose files that hold no pose", self.path, (~are_poses(rows)).sum())
        return trajectory_of(np.array(list(files), np.int64), rows)
