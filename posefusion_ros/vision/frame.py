"""One image of a camera."""

from dataclasses import dataclass

from posefusion_ros.geometry.pose import Array


@dataclass(frozen=True)
class Frame:
    stamp: int
    image: Array
    """8-bit grey, as the camera took it."""
