"""Showing a network the image as its own camera would have taken it."""

import cv2
import numpy as np

from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import Array


def as_seen_by(wanted: Camera, camera: Camera, image: Array) -> Array:
    """Both cameras are pinholes in one place."""
    if wanted == camera:
        return image
    wanted_from_image = wanted.matrix @ np.linalg.inv(camera.matrix)
    return cv2.warpPerspective(image, wanted_from_image, (wanted.width, wanted.height), borderMode=cv2.BORDER_REFLECT)
