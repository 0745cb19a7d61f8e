"""Cambridge Landmarks: a scene's dataset_train.txt or dataset_test.txt, which lists stills with their poses."""

import logging
from itertools import islice
from pathlib import Path

import numpy as np

from posefusion_ros.drives.folders.base import FolderDrive, as_stills
from posefusion_ros.drives.tables.poses import PoseTable
from posefusion_ros.drives.tables.text import MAX_LINE_LENGTH
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.camera import Camera

log = logging.getLogger(__name__)


class CambridgeDrive(FolderDrive):
    is_sequence = False

    def _beside(self, *names: str) -> Path | None:
        return self.path if names == self.POSE_FILES else super()._beside(*names)

    def _list_images(self) -> dict[int, str]:
        names = PoseTable(self.path).names
        if not names:
            raise PosefusionError(f"{self.path} lists no images; each line needs a file name and then X Y Z W P Q R")
        return as_stills(names)

    def _own_camera(self) -> Camera:
        """VisualSFM fitted a focal length and a radial term to each image; the drive gets their medians."""
        file = self._beside("reconstruction.nvm")
        if file is None:
            return super()._own_camera()
        wanted = {name.rpartition(".")[0] for name in self.images.values()}
        try:
            with file.open(encoding="utf-8-sig") as text:
                # Only the cameras at its start are read; the points after them run to hundreds of megabytes.
                lines = filter(None, map(str.split, iter(lambda: text.readline(MAX_LINE_LENGTH), "")))
                _, (count,) = islice(lines, 2)
                # Each is: name, focal length, quaternion, position, radial term, 0.
                cameras = [cells for cells in islice(lines, int(count)) if " ".join(cells[:-10]).rpartition(".")[0] in wanted]
            focals, radials = np.array([(float(cells[-10]), float(cells[-2])) for cells in cameras]).T
        except (ValueError, IndexError):
            raise PosefusionError(f"{file} has no cameras for the images of {self.path.name}; give --calibration") from None
        (width, height), focal = self._first_size(), float(np.median(focals))
        # NVM's radial term undistorts, which to first order is OpenCV's with the other sign.
        camera = Camera(width, height, focal, focal, (width - 1) / 2, (height - 1) / 2, (-float(np.median(radials)), 0, 0, 0))
        log.warning("%s: taking the median focal length, %.0f, of %.0f to %.0f", file, focal, focals.min(), focals.max())
        return camera
