"""The one type that every recording is read into."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from types import MappingProxyType

from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import Array, Pose
from posefusion_ros.geometry.trajectory import Trajectory
from posefusion_ros.vision.frame import Frame


class NoReferenceError(PosefusionError):
    """The drive holds no reference poses at all, as opposed to ones that are damaged or unclear."""


class Drive(ABC):
    """One camera's recording. Images are streamed, and reference poses are read only when asked for."""

    path: Path
    camera: Camera
    is_sequence: bool = True
    """False for stills in no order of time. They are stamped 1 s, 2 s and so on, and neighbours need not overlap."""
    images: Mapping[int, str] = MappingProxyType({})
    """The images' file names by stamp, if they are files."""
    pose_file: Path | None = None
    """The table that the reference poses come from, if it is one that a user could have put there."""
    base_from_camera: Pose | None = None
    """The optical frame's mounting on the frame that `wheel_odometry` tracks, if the drive tells it."""

    @abstractmethod
    def __len__(self) -> int:
        """The number of images, known without reading them. Some may turn out to be repeated or corrupt."""

    @abstractmethod
    def stamps(self) -> Array:
        """The images' stamps, strictly rising."""

    @abstractmethod
    def frames(self, only: Collection[int] | None = None) -> Iterator[Frame]:
        """The frames in order; with `only`, just those with these stamps, and no other is decoded."""

    @abstractmethod
    def reference(self) -> Trajectory:
        """The reference `map_from_camera` poses, at their own stamps. Raises `NoReferenceError` if there are none."""

    def has_reference(self) -> bool:
        """Poses that are there but damaged or unclear still raise, so that they are never silently passed over."""
        try:
            self.reference()
        except NoReferenceError:
            return False
        return True

    def wheel_odometry(self) -> Trajectory | None:
        """The drifting `odom_from_base` in metres, at its own stamps, if it was recorded."""
        return None
