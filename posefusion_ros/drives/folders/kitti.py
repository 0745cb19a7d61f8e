"""KITTI odometry sequences: rectified images in image_N, their times.txt, and a projection matrix for each camera."""

import re
from functools import cached_property
from pathlib import Path

import numpy as np

from posefusion_ros.drives.calibration import make_camera
from posefusion_ros.drives.folders.base import FolderDrive
from posefusion_ros.drives.listing import images_in
from posefusion_ros.drives.tables.poses import PoseTable
from posefusion_ros.drives.tables.text import read_table
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import Array, make_pose
from posefusion_ros.geometry.trajectory import Trajectory
from posefusion_ros.text_files import MAX_YAML_BYTES, read_text


class KittiDrive(FolderDrive):
    def _beside(self, *names: str) -> Path | None:
        if names != self.POSE_FILES:
            return super()._beside(*names)
        # As downloaded, sequences/00 has its poses in poses/00.txt.
        return super()._beside("poses.txt", f"../../poses/{self.path.resolve().name}.txt")

    @cached_property
    def _camera_name(self) -> str:
        cameras = sorted(folder.name for folder in self.path.glob("image_[0-3]"))
        if self._options.camera_name not in ("", *cameras):
            raise PosefusionError(
                f"{self.path} has no {self._options.camera_name}; give --camera-name one of {', '.join(cameras)}"
            )
        return self._options.camera_name or cameras[0]

    def _list_images(self) -> dict[int, str]:
        numbered = {int(file.stem): file.name for file in images_in(self.path / self._camera_name) if file.stem.isdecimal()}
        times = list(read_table(self.path / "times.txt").lines_by_stamp())
        if not numbered or max(numbered) >= len(times):
            raise PosefusionError(f"{self.path / self._camera_name} must hold 000000.png and on, one for each line of times.txt")
        # By number, so that a missing image does not shift the others against their times and poses.
        return {stamp: f"{self._camera_name}/{numbered.get(index, f'{index:06d}.png')}" for index, stamp in enumerate(times)}

    def _own_camera(self) -> Camera:
        return make_camera(*self._first_size(), self._projection[:, :3].ravel(), (), "")

    def _paired(self, table: PoseTable) -> Trajectory:
        poses = super()._paired(table)
        if self._options.poses:
            return poses
        # KITTI's poses are camera 0's, and each projection matrix is K [I | t] in that camera's frame.
        camera = self._own_camera()
        offset = np.linalg.solve(camera.matrix, self._projection[:, 3])
        return Trajectory(poses.stamps, poses.poses @ make_pose(np.eye(3), -offset))

    @cached_property
    def _projection(self) -> Array:
        file, name = self.path / "calib.txt", f"P{self._camera_name[-1]}"
        found = re.findall(rf"(?m)^ *{name}:(.*)", read_text(file, MAX_YAML_BYTES))
        try:
            return np.asarray_chkfinite([float(word) for word in found[0].split()]).reshape(3, 4)
        except (IndexError, ValueError):
            raise PosefusionError(f"{file} has no line of `{name}:` and 12 numbers; restore it, or give --calibration") from None
