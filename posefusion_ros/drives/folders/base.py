"""What all drives of plain files share: the calibration, poses and odometry that lie beside the images."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property, partial
from pathlib import Path, PurePosixPath

import numpy as np

from posefusion_ros.drives.calibration import read_calibration
from posefusion_ros.drives.drive import Drive, Frame, NoReferenceError
from posefusion_ros.drives.frame_stream import decoded_frames
from posefusion_ros.drives.images import read_grey
from posefusion_ros.drives.listing import IMAGE_NAME, natural_order
from posefusion_ros.drives.reference_options import AXES_FROM_OPTICAL, directed, on_image_clock
from posefusion_ros.drives.tables.poses import PoseTable
from posefusion_ros.drives.tables.text import read_table
from posefusion_ros.drives.trajectory_file import read_trajectory
from posefusion_ros.errors import PosefusionError
from posefusion_ros.estimates import SECOND
from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import Array, Pose
from posefusion_ros.geometry.trajectory import Trajectory
from posefusion_ros.settings.drives import DriveOptions

BAG_OPTIONS = ("image_topic", "camera_info_topic", "pose_topic", "odometry_topic", "map_frame", "base_frame", "camera_frame")
TIME_FILES = ("times.txt", "timestamps.txt", "frames.txt")
log = logging.getLogger(__name__)


class FolderDrive(Drive):
    """A subclass lists its images, and overrides `_own_camera` and `_own_poses` if its format has those."""

    POSE_FILES: tuple[str, ...] = ("groundtruth.txt", "groundtruth.csv", "poses.csv", "poses.txt")

    def __init__(self, path: Path, options: DriveOptions) -> None:
        self.path, self._options = path, options
        self._folder = path if path.is_dir() else path.parent
        options.warn_unused(path, *BAG_OPTIONS)
        self.pose_file = Path(options.poses) if options.poses else self._beside(*self.POSE_FILES)
        self.images = self._list_images()

    @cached_property
    def camera(self) -> Camera:  # type: ignore[override]
        file = Path(self._options.calibration) if self._options.calibration else self._beside("camera.yaml", "camera.yml")
        return read_calibration(file, camera_name=self._options.camera_name) if file else self._own_camera()

    def __len__(self) -> int:
        return len(self.images)

    def stamps(self) -> Array:
        return np.array(list(self.images), np.int64)

    def frames(self, only: Collection[int] | None = None) -> Iterator[Frame]:
        return decoded_frames(self.path, self.images.items(), partial(read_grey, self._folder), only)

    def reference(self) -> Trajectory:
        return self._reference

    def wheel_odometry(self) -> Trajectory | None:
        file = self._beside("odometry.txt", "odometry.csv")
        return None if file is None else read_trajectory(file, skip_dropouts=True)

    @cached_property
    def base_from_camera(self) -> Pose | None:  # type: ignore[override]
        if not (file := self._beside("mounting.txt")):
            return None
        table = PoseTable(file)
        if len(table) != 1:
            raise PosefusionError(f"{file} has {len(table)} poses; give one line of tx ty tz qx qy qz qw")
        return np.asarray(table.trajectory(np.zeros(1, np.int64)).poses[0])

    def _list_images(self) -> dict[int, str]:
        """Names relative to the folder, by rising stamp."""
        raise NotImplementedError

    def _own_camera(self) -> Camera:
        raise PosefusionError(f"{self.path} has no calibration; put one at {self._folder / 'camera.yaml'}, or give --calibration")

    def _own_poses(self) -> Trajectory:
        place = f"put a table of the camera's at {self._folder / self.POSE_FILES[0]}, or " if self.POSE_FILES else ""
        raise NoReferenceError(f"{self.path} has no reference poses; {place}give a table with --poses")

    def _beside(self, *names: str) -> Path | None:
        return next((self._folder / name for name in names if (self._folder / name).is_file()), None)

    def _first_size(self) -> tuple[int, int]:
        height, width = next(self.frames()).image.shape
        return width, height

    @cached_property
    def _table(self) -> PoseTable | None:
        return None if self.pose_file is None else PoseTable(self.pose_file, self._options.quaternion_order)

    @cached_property
    def _reference(self) -> Trajectory:
        options = self._options
        poses = directed(self._own_poses() if self._table is None else self._paired(self._table), options)
        if not len(poses):
            raise PosefusionError(f"{self.pose_file or self.path} holds no poses; fill it with a TUM trajectory of the camera")
        mounting = AXES_FROM_OPTICAL[options.camera_axes] if options.pose_frame in ("", "optical") else self.base_from_camera
        if mounting is None:
            raise PosefusionError(
                f"poses of {options.pose_frame} need the camera's mounting; put the optical frame's pose on "
                f"{options.pose_frame}, as tx ty tz qx qy qz qw, in {self._folder / 'mounting.txt'}"
            )
        return on_image_clock(Trajectory(poses.stamps, poses.poses @ mounting), options)

    def _paired(self, table: PoseTable) -> Trajectory:
        if table.stamps is not None and self.is_sequence:
            return table.trajectory(skip_dropouts=True)
        if table.names is None:
            if len(table) != len(self.stamps()):
                raise PosefusionError(
                    f"{table.path} has {len(table)} poses for the {len(self.stamps())} images of {self.path}, and nothing pairs "
                    "them; give each row its image's name, or give both times (times.txt or --image-rate for the images)"
                )
            return table.trajectory(self.stamps(), skip_dropouts=True)
        stamp_of = {name: stamp for stamp, name in self.images.items()}
        stamps = np.array([stamp_of.get(name, -1) for name in matching_names(table.names, stamp_of)], np.int64)
        if (unknown := np.flatnonzero(stamps < 0)).size:
            problem = f"{table.path} names {len(unknown)} images that {self.path} lacks, such as {table.names[unknown[0]]}"
            if len(unknown) == len(table):
                raise PosefusionError(f"{problem}; give the table of this drive")
            log.warning("%s", problem)
        return table.trajectory(stamps, skip_dropouts=True)

    def _given_times(self, count: int) -> list[int] | None:
        """Of `count` images in order, from a list beside them or from the rate that the user gave."""
        if self._options.image_rate:
            return [round(index * SECOND / self._options.image_rate) for index in range(count)]
        file = self._beside(*TIME_FILES)
        if file is None:
            return None
        stamps = list(read_table(file).lines_by_stamp())
        if len(stamps) != count:
            raise PosefusionError(f"{file} has {len(stamps)} different times for {count} images; give one for each")
        return stamps


def matching_names(wanted: Iterable[str], names: Collection[str]) -> list[str]:
    """For each wanted name, the same or else the only one of `names` with that file name, or else the name itself."""
    tails = Counter(PurePosixPath(name).name for name in names)
    by_tail = {tail: name for name in names if tails[tail := PurePosixPath(name).name] == 1}
    plain = [str(PurePosixPath(name)) for name in wanted]
    asked = Counter(PurePosixPath(name).name for name in set(plain))
    return [name if name in names or asked[tail := PurePosixPath(name).name] > 1 else by_tail.get(tail, name) for name in plain]


def as_stills(names: Iterable[str]) -> dict[int, str]:
    return {number * SECOND: name for number, name in enumerate(sorted(set(names), key=natural_order), 1)}


def read_image_list(path: Path, time_unit: str = "") -> dict[int, str]:
    table = read_table(path)
    if not table.rows:
        raise PosefusionError(f"{path} lists no images; each line needs a time and then a file name")
    for line, cells in table.rows.items():
        if len(cells) < 2 or IMAGE_NAME.search(cells[0]):
            raise table.error(line, "each line needs a time and then a file name")
    images = {}
    for stamp, line in table.lines_by_stamp(unit=time_unit).items():
        # A name with spaces spans several cells; what follows it is some other column.
        words = table.rows[line][1:]
        last = next((index for index, word in enumerate(words) if IMAGE_NAME.search(word)), len(words))
        images[stamp] = " ".join(words[: last + 1]).replace("\\", "/")
    return images
