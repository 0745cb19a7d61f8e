"""The kinds of feature that a Site can be built on. A query must be described by the same kind."""

from collections.abc import Callable

import cv2
import numpy as np

from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import Array
from posefusion_ros.vision.features import Features, extract_features

ORB_FEATURES = 1500
ORB_SCALE = 1.2
Extractor = Callable[..., Features]
"""From a camera, its image and, if given, the most features to find."""


class OrbFeatures(Features):
    @property
    def descriptors(self) -> Array:
        """The bits as signs, of unit length: their cosine falls in step with the Hamming distance."""
        return np.asarray((np.unpackbits(self.sift, axis=1) - np.float32(0.5)) / 8)


def extract_orb(camera: Camera, image: Array, count: int = ORB_FEATURES) -> Features:
    keypoints, bits = cv2.ORB.create(count, ORB_SCALE, fastThreshold=7).detectAndCompute(image, None)
    scales = ORB_SCALE ** np.array([keypoint.octave for keypoint in keypoints])
    # OpenCV scales a level's pixels as if their corners were their centres, and ignores the rounding of its size.
    pixels = np.array([keypoint.pt for keypoint in keypoints]).reshape(-1, 2) / scales[:, None]
    size = np.array(image.shape[1::-1])
    pixels = (pixels + 0.5) * size / (size / scales[:, None]).round() - 0.5
    return OrbFeatures(camera.rays(pixels)[:, :2], 0.5 * scales / camera.fx, bits if keypoints else np.empty((0, 32), np.uint8))


EXTRACTORS: dict[str, Extractor] = {"sift": extract_features, "orb": extract_orb}
