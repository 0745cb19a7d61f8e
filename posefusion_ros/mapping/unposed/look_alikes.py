"""Telling two pictures of one place from pictures of twin places. Matches show only what is alike, so all else is compared."""

import cv2
import numpy as np

from posefusion_ros.geometry.pose import Array
from posefusion_ros.mapping.keyframes import Keyframe

PIXELS = 320 * 240
WINDOW = (11, 11)
MIN_CONTRAST, MIN_ZNCC = 5.0, 0.8


def shared_texture(first: Keyframe, second: Keyframe, ends: Array) -> float:
    """The share of the texture in both views' overlap that is the same in each, once dense flow has aligned them.

    `ends` (2, N, 2) are their matches, on the plane z = 1.
    """
    # The flow runs in the view that shows the overlap smaller, so that no detail is made up.
    views = sorted(map(_reduced, (first, second), ends), key=lambda view: view[1].std(0).sum())
    (image, pixels), (other, other_pixels) = views
    homography = cv2.findHomography(other_pixels, pixels)[0]
    if homography is None:
        return 0.0
    warped, overlap = (cv2.warpPerspective(each, homography, image.shape[::-1]) for each in (other, np.ones_like(other)))
    warped = np.where(overlap, warped, image)
    finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    finder.setFinestScale(1)
    rows, columns = np.indices(image.shape, np.float32)
    flow = finder.calc(image, warped, None)  # type: ignore[call-overload]
    zncc, contrast = _local_zncc(image, cv2.remap(warped, columns + flow[..., 0], rows + flow[..., 1], cv2.INTER_LINEAR))
    compared = (cv2.erode(overlap, np.ones(WINDOW)) > 0) & (contrast > MIN_CONTRAST)
    return float((zncc[compared] > MIN_ZNCC).sum() / max(compared.sum(), 1))


def _reduced(keyframe: Keyframe, seen: Array) -> tuple[Array, Array]:
    """The image, and the pixels in it of what was `seen`."""
    shrink = (PIXELS / (keyframe.camera.width * keyframe.camera.height)) ** 0.5
    camera = keyframe.camera.resized(round(shrink * keyframe.camera.width), round(shrink * keyframe.camera.height))
    image = cv2.resize(keyframe.image, (camera.width, camera.height), interpolation=cv2.INTER_AREA)
    return image, seen * (camera.fx, camera.fy) + (camera.cx, camera.cy)


def _local_zncc(first: Array, second: Array) -> tuple[Array, Array]:
    """Around each pixel, and the larger of the two standard deviations there."""
    first, second = (cv2.GaussianBlur(image.astype(np.float32), (0, 0), 1) for image in (first, second))

    def covariance(one: Array, other: Array) -> Array:
        return np.asarray(cv2.blur(one * other, WINDOW) - cv2.blur(one, WINDOW) * cv2.blur(other, WINDOW))

    variances = np.maximum([covariance(first, first), covariance(second, second)], 1)
    return covariance(first, second) / np.sqrt(variances.prod(0)), np.sqrt(variances.max(0))
