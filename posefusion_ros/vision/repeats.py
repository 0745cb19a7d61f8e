"""Exact repeats of an image: a driver's hiccup, a parked camera that has no noise, or a camera that has frozen."""

import cv2

from posefusion_ros.geometry.pose import Array

MAX_HICCUP = 0.15
"""Seconds for which a driver may repeat an image of a moving camera. One repeat is always allowed."""
STILL = 1.0
"""Pixels a second that noise alone can give the flow."""


class Repeats:
    """It keeps the last two distinct images, with the flow's speed into each."""

    def __init__(self) -> None:
        self._shown: list[tuple[Array, float]] = []
        self._count = 0

    def note(self, image: Array, speed: float) -> None:
        self._shown, self._count = [*self._shown[-1:], (image, speed)], 0

    def is_repeat(self, image: Array) -> bool:
        """A black image is dark, not frozen."""
        return bool(self._shown and cv2.norm(image, self._shown[-1][0], cv2.NORM_INF) == 0 and image.any())

    def is_frozen(self, seconds: float) -> bool:
        """For one more repeat, this long after the image first came."""
        self._count += 1
        return self._count > 1 and seconds > MAX_HICCUP and not self.has_parked()

    def has_parked(self) -> bool:
        """Neither a moving camera nor a noisy one repeats itself, so it must have braked to a halt or shown no noise."""
        if len(self._shown) < 2:
            return True
        (earlier, earlier_speed), (last, speed) = self._shown
        braked = earlier_speed > STILL and 0 < speed < earlier_speed / 2
        return braked or (speed < STILL and cv2.countNonZero(cv2.absdiff(earlier, last)) < last.size / 4)
