"""Taking out of an image what the light adds to it: a depth projector's dots, flicker and changes of exposure."""

import cv2
import numpy as np

from posefusion_ros.geometry.pose import Array

LOOK_EVERY = 8
"""Frames between two looks for dots."""
EXPOSURE_JUMP = 1.25
DOT_SIDE = 7
DOT_SKEW = 0.8
"""A scene has about as many small dark details as bright ones, so the skewness of its detail is near 0."""


class DotRemover:
    """The dots are the bright detail that keeps its place in the image while the scene's own passes by."""

    def __init__(self) -> None:
        self._frames = 0
        self._dots: Array | None = None

    def __call__(self, image: Array) -> Array:
        """An image without dots comes back as it is."""
        dotted = has_dots(image) if self._frames % LOOK_EVERY == 0 else self._dots is not None
        self._frames += 1
        if not dotted:
            self._dots = None
            return image
        detail = cv2.morphologyEx(image, cv2.MORPH_TOPHAT, np.ones((DOT_SIDE, DOT_SIDE), np.uint8)).astype(np.float32)
        # It falls at once, to within the sensor's noise, and rises slowly.
        self._dots = detail if self._dots is None else np.minimum(detail + 1, self._dots + 0.25)
        return np.asarray(cv2.subtract(image, self._dots, dtype=cv2.CV_8U))


def has_dots(image: Array) -> bool:
    """Lamps and labels are bright details too, but not all over the view."""
    detail = cv2.boxFilter(image, cv2.CV_32F, (3, 3))[::2, ::2] - cv2.boxFilter(image, cv2.CV_32F, (9, 9))[::2, ::2]
    second, third = (cv2.resize(power, (8, 6), interpolation=cv2.INTER_AREA) for power in (detail**2, detail**2 * detail))
    return bool(np.median(third / (second + 4) ** 1.5) > DOT_SKEW)


def evenly_lit(image: Array) -> Array:
    """Every row brought to one brightness. That undoes a change of exposure, and lamps that flicker during the readout."""
    rows = cv2.blur(cv2.reduce(image, 1, cv2.REDUCE_AVG, dtype=cv2.CV_32F), (1, 21))
    return np.asarray(cv2.convertScaleAbs(image * (90 / (rows + 2))))


def equally_exposed(first: Array, second: Array) -> tuple[Array, Array] | None:
    """After a jump in exposure, both with the brighter one's histogram, so that both lack what it has burnt out."""
    means = [cv2.mean(image[::4])[0] + 1 for image in (first, second)]
    if max(means) < EXPOSURE_JUMP * min(means):
        return None
    darker, brighter = (first, second) if means[0] < means[1] else (second, first)
    counts = [np.bincount(image[::4, ::4].ravel(), minlength=256) for image in (darker, brighter)]
    raised = cv2.LUT(darker, np.searchsorted(counts[1].cumsum(), counts[0].cumsum() - counts[0] / 2).astype(np.uint8))
    return (raised, second) if darker is first else (first, raised)
