"""The camera's height above the floor, in lengths of its own step, from how the floor's texture slid between two images.

A warehouse floor has hardly a corner to track, but its faint stains suffice when only one number is sought.
"""

import cv2
import numpy as np

from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import Array, Pose
from posefusion_ros.geometry.projection import unit

LOG_HEIGHTS = np.arange(-0.4, 4.6, 0.15)
"""The heights that are tried: the logarithm of the height over the step's length."""
SHRINK = 4
MIN_DIP = 0.05
"""A block that looks less far below the horizon moves too little, and seldom shows floor."""
_CENTRES = np.stack(np.meshgrid(np.linspace(0.14, 0.86, 4), [0.66, 0.78, 0.9]), 2).reshape(-1, 1, 2)
_BLOCK = np.stack(np.meshgrid(np.arange(-14, 15, 4), np.arange(-4.5, 5, 3)), 2).reshape(-1, 2)


def shrunk(image: Array) -> Array:
    """Small and smooth, so that the stains outweigh the noise."""
    for _ in range(SHRINK // 2):
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2), interpolation=cv2.INTER_AREA)
    return cv2.GaussianBlur(image.astype(np.float32), (3, 3), 0)


def floor_fit(earlier: Array, later: Array, camera: Camera, earlier_from_later: Pose, up: Array) -> Array:
    """A log-likelihood for each of LOG_HEIGHTS. `camera` took the two images before they were `shrunk`."""
    size = np.array(later.shape[::-1])
    matrix = np.diag([1 / SHRINK, 1 / SHRINK, 1]) @ camera.matrix
    matrix[:2, 2] -= 0.5 - 0.5 / SHRINK
    # The blocks lie along the image's lower edge, whichever edge that is.
    centres = _CENTRES if up[1] < 0 else 1 - _CENTRES
    if abs(up[0]) > abs(up[1]):
        centres = (_CENTRES if up[0] < 0 else 1 - _CENTRES)[..., ::-1]
    pixels = (centres * size + _BLOCK).astype(np.float32)
    rays = camera.rays(SHRINK * (pixels + 0.5) - 0.5)
    low = (rays @ up).mean(1) < -MIN_DIP
    if not low.any():
        return np.zeros(len(LOG_HEIGHTS))
    pixels, rays = pixels[low], rays[low].reshape(-1, 3)

    nearness = np.outer(np.exp(-LOG_HEIGHTS), -rays @ up).astype(np.float32)
    turned, shift = matrix @ earlier_from_later[:3, :3] @ rays.T, matrix @ unit(earlier_from_later[:3, 3])
    x, y, z = turned.astype(np.float32)[:, None] + shift.astype(np.float32)[:, None, None] * nearness
    z = z.clip(min=1e-3)
    was = cv2.remap(earlier, x / z, y / z, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE).reshape(-1, *pixels.shape[:2])
    now = cv2.remap(later, pixels[..., 0], pixels[..., 1], cv2.INTER_LINEAR)
    was, now = was - was.mean(2, keepdims=True), now - now.mean(1, keepdims=True)
    powers = (np.einsum("hbi,hbi->hb", was, was) + 1) * ((now * now).sum(1) + 1)
    misfits = 1.015 - np.einsum("hbi,bi->hb", was, now) / np.sqrt(powers)

    # A block shows the floor, or something that stands on it and so is nearer, or something that moved.
    on_floor = (misfits.min(0) / misfits) ** 6
    return np.asarray(np.log(on_floor + on_floor.cumsum(0) / 12 + 0.007).sum(1))
