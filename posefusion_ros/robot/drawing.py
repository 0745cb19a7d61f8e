"""What the visualizer draws: bounded paths, the dead-reckoned pose, and the image with its inliers."""

from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

import cv2
import numpy as np

from posefusion_ros.drives.stamps import TIME_JUMP
from posefusion_ros.estimates import Motion
from posefusion_ros.geometry.pose import Array, Pose, invert, separation
from posefusion_ros.settings.robot import VisualizerSettings

T = TypeVar("T")
INLIER_COLOUR = (0, 255, 0)


class Trail(Generic[T]):
    """The latest poses of a path, evenly spaced. Each is made into a mark once, as the whole path is sent again and again."""

    def __init__(self, settings: VisualizerSettings, make_mark: Callable[[int, Pose], T]) -> None:
        self.marks: deque[T] = deque(maxlen=settings.path_length)
        self._spacing, self._make_mark = settings.path_spacing, make_mark
        self._stamp, self._pose = 0, np.eye(4)

    def add(self, stamp: int, pose: Pose) -> None:
        if stamp < self._stamp - TIME_JUMP:
            self.marks.clear()
        self._stamp = stamp
        if not self.marks or separation(pose, self._pose)[0] >= self._spacing:
            self._pose = pose
            self.marks.append(self._make_mark(stamp, pose))


class Recent(dict[int, T]):
    """The last few values of a stream, by stamp, for pairing with another stream's."""

    def __init__(self, length: int) -> None:
        super().__init__()
        self._length = length

    def add(self, stamp: int, value: T) -> None:
        self[stamp] = value
        if len(self) > self._length:
            del self[next(iter(self))]


class DeadReckoning:
    """Where relative motion alone leads.

    Each epoch starts at the fused pose. After that the fused poses give only the length of the motion's unit.
    """

    def __init__(self, spacing: float) -> None:
        self._spacing = spacing
        self.epoch: str | None = None

    def advance(self, motion: Motion, fused: Pose) -> Pose:
        if motion.epoch != self.epoch:
            self.epoch, self._metres, self._units = motion.epoch, 0.0, 0.0
            self._pose, self._fused, self._relative = fused, fused, motion.epoch_from_camera
        metres = float(separation(fused, self._fused)[0])
        # Over shorter steps, noise would pass for distance.
        if metres >= self._spacing:
            step = invert(self._relative) @ motion.epoch_from_camera
            self._metres += metres
            self._units += float(np.linalg.norm(step[:3, 3]))
            step[:3, 3] *= self._metres / self._units if self._units else 0
            self._pose, self._fused, self._relative = self._pose @ step, fused, motion.epoch_from_camera
        return self._pose


def draw_inliers(rectified: Array, pixels: Array) -> Array:
    """A BGR copy of a grey image, with a ring around each pixel."""
    picture = cv2.cvtColor(rectified, cv2.COLOR_GRAY2BGR)
    height, width = rectified.shape
    inside = ((pixels >= 0) & (pixels < (width, height))).all(axis=1)
    for u, v in np.rint(pixels[inside]).astype(int).tolist():
        cv2.circle(picture, (u, v), 3, INLIER_COLOUR)
    return picture
