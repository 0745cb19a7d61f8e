"""The one type that every recording is read into."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import Array
from posefusion_ros.geometry.trajectory import Trajectory


@dataclass(frozen=True)
class Frame:
    stamp: int
    image: Array
    """8-bit grey, as the camera took it."""


class Drive(ABC):
    """One camera's recording. Images are streamed, and reference poses are read only when asked for."""

    path: Path
    camera: Camera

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
        """The reference `map_from_camera` poses, at their own stamps."""
