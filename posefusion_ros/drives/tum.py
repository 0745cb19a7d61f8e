"""TUM RGB-D folders: rgb.txt lists the images, groundtruth.txt holds the reference poses, camera.yaml the calibration."""

import logging
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from posefusion_ros.drives.calibration import read_calibration
from posefusion_ros.drives.drive import Drive, Frame
from posefusion_ros.drives.images import SensorDepth, decode_grey
from posefusion_ros.drives.options import DriveOptions
from posefusion_ros.drives.text_table import read_table
from posefusion_ros.drives.trajectory_file import read_trajectory
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.pose import Array
from posefusion_ros.geometry.trajectory import Trajectory

log = logging.getLogger(__name__)


class TumDrive(Drive):
    def __init__(self, path: Path, options: DriveOptions) -> None:
        self.path = path
        calibration = Path(options.calibration) if options.calibration else path / "camera.yaml"
        if not options.calibration and not calibration.exists():
            raise PosefusionError(f"{path} has no calibration; put a ROS camera YAML at {calibration}, or give --calibration")
        self.camera = read_calibration(calibration)
        table = read_table(path / "rgb.txt")
        self._images = dict(sorted((table.stamp(line, cells[0]), " ".join(cells[1:])) for line, cells in table.rows.items()))

    def __len__(self) -> int:
        return len(self._images)

    def stamps(self) -> Array:
        return np.array(list(self._images), np.int64)

    def frames(self, only: Collection[int] | None = None) -> Iterator[Frame]:
        wanted = None if only is None else set(only)
        depth = SensorDepth()
        for stamp, name in self._images.items():
            if wanted is None or stamp in wanted:
                yield Frame(stamp, decode_grey(np.fromfile(self.path / name, np.uint8), depth))

    def reference(self) -> Trajectory:
        file = self.path / "groundtruth.txt"
        if not file.exists():
            raise PosefusionError(f"{self.path} has no reference poses; put a TUM trajectory of the camera at {file}")
        return read_trajectory(file, skip_dropouts=True)
