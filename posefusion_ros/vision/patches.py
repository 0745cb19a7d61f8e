"""Small pictures of the site fixed in space, and where they appear in an image."""

from dataclasses import dataclass

import cv2
import numpy as np

from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import Array, Pose
from posefusion_ros.geometry.projection import NEAREST_DEPTH, unit

SIDE = 13
"""Of a stored picture. Its outer ring serves only the gradients."""
PICTURE_RANGE = 192
"""Alignment ignores brightness and contrast, so every picture is stretched from 0 to this."""
LEVELS = 3
MAX_VIEW_ANGLE = np.radians(35)
SCALE_RANGE = (0.6, 5.0)


def square_grid(reach: int, step: int = 1) -> Array:
    """Offsets (2, K) of a square's samples, row by row."""
    return np.mgrid[-reach : reach + 1 : step, -reach : reach + 1 : step][::-1].reshape(2, -1).astype(np.float32)


@dataclass(frozen=True)
class Patches:
    points: Array
    axes: Array
    """(N, 3, 2): the steps in the map from one sample of a picture to the next, across and down."""
    spreads: Array
    """One standard deviation of each point's depth, as a vector along the ray that its picture was taken on."""
    pictures: Array

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, index: Array) -> "Patches":
        return Patches(self.points[index], self.axes[index], self.spreads[index], self.pictures[index])


def place(camera: Camera, map_from_camera: Pose, points: Array, axes: Array) -> tuple[Array, Array]:
    """Where patches appear (N, 2), and the warps (N, 2, 2) from their samples to pixels."""
    rotation = map_from_camera[:3, :3]
    local = (points - map_from_camera[:3, 3]) @ rotation
    local[:, 2] = np.maximum(local[:, 2], NEAREST_DEPTH)
    steps = (axes.swapaxes(1, 2).reshape(-1, 3) @ rotation).reshape(-1, 2, 3).swapaxes(1, 2)
    plane = local[:, :2] / local[:, 2:]
    warps = (steps[:, :2] - plane[:, :, None] * steps[:, 2:]) * ((camera.fx, camera.fy) / local[:, 2:])[:, :, None]
    return camera.project(local), warps


def scale_of(warps: Array) -> Array:
    return np.asarray(np.sqrt(np.abs(warps[:, 0, 0] * warps[:, 1, 1] - warps[:, 0, 1] * warps[:, 1, 0]) + 1e-12))


def view_angles(map_from_camera: Pose, points: Array, spreads: Array) -> Array:
    """How far round each patch the camera is from where its picture was taken."""
    return np.asarray(np.arccos(np.einsum("ni,ni->n", unit(points - map_from_camera[:3, 3]), unit(spreads)).clip(-1, 1)))


def recognizable(camera: Camera, pixels: Array, scales: Array, angles: Array) -> Array:
    inside = camera.contains(pixels, scales * (SIDE // 2))
    return np.asarray(inside & (scales > SCALE_RANGE[0]) & (scales < SCALE_RANGE[1]) & (angles < MAX_VIEW_ANGLE))


class Pyramid:
    """An image's smoothed levels on one sheet, so that one call samples patches of every size."""

    def __init__(self, image: Array) -> None:
        self.levels = [cv2.GaussianBlur(image.astype(np.float32), (5, 5), 0.75)]
        while len(self.levels) < LEVELS:
            self.levels.append(cv2.pyrDown(self.levels[-1]))
        height, half_width = len(image), self.levels[1].shape[1]
        self._origins = np.array([(0, 0), (0, height), (half_width, height)], np.float32)
        self.sheet = np.zeros((height + len(self.levels[1]), image.shape[1]), np.float32)
        for level, (x, y) in enumerate(self._origins.astype(int)):
            rows, columns = self.levels[level].shape
            self.sheet[y : y + rows, x : x + columns] = self.levels[level]

    def affines(self, pixels: Array, warps: Array) -> Array:
        """(N, 2, 3): from each patch's samples to the sheet."""
        level = np.log2(scale_of(warps)).round().clip(0, LEVELS - 1).astype(int)
        affines = np.concatenate([warps, pixels[:, :, None]], 2) * 0.5 ** level[:, None, None]
        affines[:, :, 2] += self._origins[level]
        return np.ascontiguousarray(affines, np.float32)

    def grids(self, pixels: Array, warps: Array, offsets: Array) -> tuple[Array, Array]:
        """The places (2, N, K) on the sheet of each patch's samples, and its warp to the sheet."""
        affine = self.affines(pixels, warps).swapaxes(0, 1)
        grids = affine.reshape(-1, 3) @ np.vstack([offsets, np.ones_like(offsets[:1])])
        return grids.reshape(2, len(pixels), -1), affine[..., :2]

    def sample(self, grids: Array) -> Array:
        return cv2.remap(self.sheet, grids[0], grids[1], cv2.INTER_LINEAR)
