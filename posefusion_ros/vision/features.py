"""SIFT features, and matching between sets of them."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import Array
from posefusion_ros.geometry.projection import unit
from posefusion_ros.vision.corners import ranks_in_cells

MAX_FEATURES = 1000
TILES = 6
WORKING_PIXELS = 480 * 360
"""With less smoothing than usual, SIFT finds as fine features at this size as at 640x480, in two thirds of the time."""


@dataclass(frozen=True)
class Features:
    seen: Array
    """On the plane z = 1."""
    noise: Array
    """One standard deviation of `seen`."""
    sift: Array

    @property
    def descriptors(self) -> Array:
        """RootSIFT, of unit length."""
        return unit(np.sqrt(self.sift, dtype=np.float32))

    def thinned(self, count: int) -> "Features":
        """As many from each part of the view as can be, so that one busy thing does not take them all."""
        if len(self.seen) <= count:
            return self
        cells = np.floor(TILES * (self.seen - self.seen.min(0)) / (np.ptp(self.seen, axis=0) + 1e-6)) @ (1, TILES)
        kept = np.argsort(ranks_in_cells(cells, -self.noise), kind="stable")[:count]
        return replace(self, seen=self.seen[kept], noise=self.noise[kept], sift=self.sift[kept])


def extract_features(camera: Camera, image: Array, count: int = MAX_FEATURES) -> Features:
    # SIFT's threshold is absolute, so a dim image is brought to a common brightness first.
    brightened = cv2.convertScaleAbs(image, alpha=float(np.clip(120 / (cv2.mean(image)[0] + 1), 1, 6)))
    shrink = min(1, (WORKING_PIXELS / image.size) ** 0.5)
    small = cv2.resize(brightened, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    keypoints, sift = cv2.SIFT.create(count, contrastThreshold=0.015, sigma=1.25).detectAndCompute(small, None)
    # OpenCV's doubling of the image moves every keypoint by a quarter of a pixel.
    pixels = (np.array([keypoint.pt for keypoint in keypoints]).reshape(-1, 2) + 0.25) / shrink - 0.5
    noise = (0.25 + 0.06 * np.array([keypoint.size for keypoint in keypoints]) / shrink) / camera.fx
    return Features(camera.rays(pixels)[:, :2], noise, sift.astype(np.uint8) if keypoints else np.empty((0, 128), np.uint8))


def clear_winners(similarity: Array, ratio: float) -> tuple[Array, Array]:
    """The rows whose best column passes Lowe's ratio test, and those columns. Similarities are cosines."""
    if min(similarity.shape) < 2:
        return np.empty(0, int), np.empty(0, int)
    rows, best = np.arange(len(similarity)), similarity.argmax(1)
    first = similarity[rows, best]
    similarity[rows, best] = -1
    clear = 1 - first < ratio**2 * (1 - similarity.max(1))
    similarity[rows, best] = first
    return rows[clear], best[clear]
