"""Dense Lucas-Kanade flow.

A point tracker sums each window anew. Here all windows share their sums through box filters, which is what makes a
vector for every pixel affordable.
"""

import cv2
import numpy as np

from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import Array
from posefusion_ros.vision.flow import Flow

GRID = Camera(640, 480, 548.0, 548.0, 319.5, 239.5).resized(160, 120)
"""The view that every camera's flow is pooled into: about the paper's camera, at a quarter of its size."""
WINDOW = (9, 9)
ITERATIONS = (1, 2, 2, 3, 4)
"""On each level of the pyramid, from half size down."""
DAMPING = 0.05
"""Squared grey levels per pixel. A window with less gradient keeps the flow of the coarser level."""


class DenseTracker:
    def __init__(self) -> None:
        self._levels: list[Array] = []

    def track(self, flow: Flow) -> Array | None:
        """The pooled flow into this frame, from the one given before. None where the view is broken."""
        earlier, self._levels = self._levels, pyramid(flow.image)
        return pooled(dense_flow(earlier, self._levels), flow.camera) if earlier and not flow.broken else None


def pyramid(image: Array) -> list[Array]:
    levels: list[Array] = [image.astype(np.float32)]
    for _ in ITERATIONS:
        levels.append(cv2.resize(cv2.blur(levels[-1], (3, 3)), _halved(levels[-1]), interpolation=cv2.INTER_AREA))
    return levels[1:]


def dense_flow(earlier: list[Array], later: list[Array]) -> Array:
    """(rows, columns, 2) at half size, from two pyramids: how far each pixel moved, in pixels of that size."""
    u, v = np.zeros((2, *earlier[-1].shape), np.float32)
    for before, after, iterations in zip(earlier[::-1], later[::-1], ITERATIONS[::-1], strict=True):
        size = before.shape[::-1]
        u, v = cv2.resize(u * (size[0] / u.shape[1]), size), cv2.resize(v * (size[1] / v.shape[0]), size)
        u, v = _refine(before, after, u, v, iterations)
    return cv2.merge([u, v])


def pooled(flow: Array, camera: Camera) -> Array:
    """(120, 160, 2): `camera`'s flow as GRID would see it, in GRID's pixels. Its edges fill what the camera does not see."""
    means = cv2.resize(flow, _halved(flow), interpolation=cv2.INTER_AREA)
    grid_from_coarse = (GRID.matrix @ np.linalg.inv(camera.resized(*_halved(flow)).matrix))[:2]
    seen = cv2.warpAffine(means, grid_from_coarse, (GRID.width, GRID.height), borderMode=cv2.BORDER_REPLICATE)
    fine = camera.resized(flow.shape[1], flow.shape[0])
    return seen * np.array([GRID.fx / fine.fx, GRID.fy / fine.fy], np.float32)


def _refine(before: Array, after: Array, u: Array, v: Array, iterations: int) -> tuple[Array, Array]:
    dx, dy = (cv2.Sobel(before, cv2.CV_32F, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    xx, xy, yy = cv2.blur(dx * dx, WINDOW) + DAMPING, cv2.blur(dx * dy, WINDOW), cv2.blur(dy * dy, WINDOW) + DAMPING
    determinant = (xx * yy - xy * xy).clip(min=DAMPING**2)
    columns, rows = np.arange(before.shape[1], dtype=np.float32), np.arange(before.shape[0], dtype=np.float32)[:, None]
    for _ in range(iterations):
        # A pixel that left the view keeps its old grey level, and so votes for the flow that it has.
        moved = cv2.remap(after, columns + u, rows + v, cv2.INTER_LINEAR, before.copy(), cv2.BORDER_TRANSPARENT)
        # Solving for the whole flow, not for a change, stays stable though a window's pixels were warped differently.
        change = before - moved + dx * u + dy * v
        along_x, along_y = cv2.blur(dx * change, WINDOW) + DAMPING * u, cv2.blur(dy * change, WINDOW) + DAMPING * v
        u, v = (yy * along_x - xy * along_y) / determinant, (xx * along_y - xy * along_x) / determinant
    return u, v


def _halved(image: Array) -> tuple[int, int]:
    return max(image.shape[1] // 2, 2), max(image.shape[0] // 2, 2)
