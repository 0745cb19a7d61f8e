"""EuRoC MAV folders: a folder for each sensor, with its data.csv and a sensor.yaml that places it on the body."""

from pathlib import Path

import numpy as np

from posefusion_ros.drives.calibration import numbers_of, read_calibration
from posefusion_ros.drives.folders.base import FolderDrive, read_image_list
from posefusion_ros.drives.tables.pose_rows import are_poses, rows_of_matrices
from posefusion_ros.drives.tables.poses import PoseTable
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import Pose, from_quaternion, invert
from posefusion_ros.geometry.trajectory import Trajectory
from posefusion_ros.settings.drives import DriveOptions
from posefusion_ros.text_files import read_yaml

POSE_SENSORS = ("state_groundtruth_estimate0", "vicon0", "mocap0")


class EurocDrive(FolderDrive):
    POSE_FILES = ()

    def __init__(self, path: Path, options: DriveOptions) -> None:
        self._sensors = path / "mav0" if (path / "mav0").is_dir() else path
        self._camera = self._sensors / (options.camera_name or "cam0")
        if not (self._camera / "data.csv").is_file():
            cameras = ", ".join(sorted(file.parent.name for file in self._sensors.glob("cam*/data.csv")))
            raise PosefusionError(f"{path} has no {self._camera.name}; give --camera-name one of {cameras}")
        super().__init__(path, options)

    def _list_images(self) -> dict[int, str]:
        folder = (self._sensors.relative_to(self.path) / self._camera.name / "data").as_posix()
        return {stamp: f"{folder}/{name}" for stamp, name in read_image_list(self._camera / "data.csv", "ns").items()}

    def _own_camera(self) -> Camera:
        file = self._camera / "sensor.yaml"
        return read_calibration(file) if file.is_file() else super()._own_camera()

    def _own_poses(self) -> Trajectory:
        sensor = next((self._sensors / name for name in POSE_SENSORS if (self._sensors / name / "data.csv").is_file()), None)
        if sensor is None:
            return super()._own_poses()
        order = "wxyz" if self._options.quaternion_order == "auto" else self._options.quaternion_order
        poses = PoseTable(sensor / "data.csv", order, "ns").trajectory(skip_dropouts=True)
        return Trajectory(poses.stamps, poses.poses @ invert(_body_from(sensor)) @ _body_from(self._camera))


def _body_from(sensor: Path) -> Pose:
    file = sensor / "sensor.yaml"
    try:
        (row,) = rows_of_matrices(np.reshape(numbers_of(read_yaml(file), "T_BS"), (1, 4, 4)))
    except (AttributeError, KeyError, TypeError, ValueError):
        row = np.zeros(7)
    if not are_poses(row):
        raise PosefusionError(f"{file} has no valid T_BS; give the sensor's pose on the body as a 4x4 matrix")
    return from_quaternion(row[:3], row[3:])
