"""Small pictures of the site fixed in space, and how they are found again to a fraction of a pixel."""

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
PIXEL_NOISE_FLOOR = 0.08
MAX_DEVIATION = 0.35
"""In samples. Along a direction that is less sure, such as a beam's edge, a patch stays wherever it was put."""
MAX_VIEW_ANGLE = np.radians(35)
SCALE_RANGE = (0.6, 5.0)


def square_grid(reach: int, step: int = 1) -> Array:
    """Offsets (2, K) of a square's samples, row by row."""
    return np.mgrid[-reach : reach + 1 : step, -reach : reach + 1 : step][::-1].reshape(2, -1).astype(np.float32)


WINDOW = square_grid(SIDE // 2 - 1)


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
        self._sheet = np.zeros((height + len(self.levels[1]), image.shape[1]), np.float32)
        for level, (x, y) in enumerate(self._origins.astype(int)):
            rows, columns = self.levels[level].shape
            self._sheet[y : y + rows, x : x + columns] = self.levels[level]

    def grids(self, pixels: Array, warps: Array, offsets: Array) -> tuple[Array, Array]:
        """The places (2, N, K) on the sheet of each patch's samples, and its warp to the sheet."""
        level = np.log2(scale_of(warps)).round().clip(0, LEVELS - 1).astype(int)
        shrink = 0.5**level
        affine = np.empty((2, len(pixels), 3), np.float32)
        affine[..., :2] = warps.swapaxes(0, 1) * shrink[:, None]
        affine[..., 2] = (pixels * shrink[:, None] + self._origins[level]).T
        grids = affine.reshape(-1, 3) @ np.vstack([offsets, np.ones_like(offsets[:1])])
        return grids.reshape(2, len(pixels), -1), affine[..., :2]

    def sample(self, grids: Array) -> Array:
        return cv2.remap(self._sheet, grids[0], grids[1], cv2.INTER_LINEAR)


@dataclass(frozen=True)
class Templates:
    """Pictures prepared for inverse-compositional alignment that ignores brightness and contrast."""

    probes: Array
    """(N, 4, K). A window's products with these are its shift across and down, its likeness and its mean."""
    softness: Array
    """(N, 2, 2): the inverse of the gradients' second moments."""

    @classmethod
    def of(cls, pictures: Array) -> "Templates":
        values, count = pictures.astype(np.float32), len(pictures)
        probes = np.empty((count, 4, WINDOW.shape[1]), np.float32)
        probes[:, 0] = (values[:, 1:-1, 2:] - values[:, 1:-1, :-2]).reshape(count, -1) / 2
        probes[:, 1] = (values[:, 2:, 1:-1] - values[:, :-2, 1:-1]).reshape(count, -1) / 2
        probes[:, 2] = values[:, 1:-1, 1:-1].reshape(count, -1)
        probes[:, :3] -= probes[:, :3].mean(2, keepdims=True)
        probes[:, :3] /= np.linalg.norm(probes[:, 2], axis=1)[:, None, None] + 1e-6
        gradients, appearance = probes[:, :2], probes[:, 2:3]
        gradients -= (gradients @ appearance.swapaxes(1, 2)) * appearance
        softness = np.linalg.inv(gradients @ gradients.swapaxes(1, 2) + np.eye(2, dtype=np.float32) * 1e-3)
        probes[:, :2], probes[:, 3] = -softness @ gradients, WINDOW.shape[1] ** -0.5
        return cls(probes, softness)

    def __getitem__(self, index: Array) -> "Templates":
        return Templates(self.probes[index], self.softness[index])


@dataclass(frozen=True)
class Alignment:
    seen: Array
    """On the plane z = 1, like the covariances."""
    covariances: Array
    likeness: Array
    """Normalized correlation, or 0 where the alignment did not settle."""
    brightness: Array
    contrast: Array
    """The image's mean and standard deviation there."""

    def __getitem__(self, index: Array) -> "Alignment":
        return Alignment(*(rows[index] for rows in vars(self).values()))


def align(
    camera: Camera,
    pyramid: Pyramid,
    templates: Templates,
    pixels: Array,
    warps: Array,
    iterations: int = 4,
    tracking: bool = False,
) -> Alignment:
    """Slide each template from `pixels` to where it fits best. It reaches about three samples.

    When `tracking`, the `pixels` come from the last result, so a patch that merely repeats them must count for nothing.
    """
    grids, sheet_warps = pyramid.grids(pixels, warps, WINDOW)
    shift = np.zeros((len(pixels), 2))
    for _ in range(iterations):
        windows = pyramid.sample(grids)
        products = (templates.probes @ windows[:, :, None])[:, :, 0]
        contrast = np.sqrt(np.maximum(np.einsum("nk,nk->n", windows, windows) - products[:, 3] ** 2, 4))
        step = (products[:, :2] / contrast[:, None]).clip(-1.5, 1.5)
        shift += step
        grids += np.einsum("inj,nj->in", sheet_warps, step)[:, :, None]
    likeness = (products[:, 2] / contrast).clip(0, 1) * (np.abs(step).max(1) < 0.3)
    to_plane = warps / np.array([[camera.fx], [camera.fy]])
    # Smoothing leaves about one independent sample in ten.
    misfit = (1 - likeness**2) * (10 / WINDOW.shape[1])
    in_samples = misfit[:, None, None] * templates.softness
    if tracking:
        # The power would magnify any rounding error.
        in_samples = (in_samples + in_samples.swapaxes(1, 2)).astype(float) / 2
        in_samples += in_samples @ np.linalg.matrix_power(in_samples / MAX_DEVIATION**2, 4)
    in_samples = in_samples + PIXEL_NOISE_FLOOR**2 * np.eye(2)
    seen = camera.rays(pixels)[:, :2] + np.einsum("nij,nj->ni", to_plane, shift)
    return Alignment(
        seen, to_plane @ in_samples @ to_plane.swapaxes(1, 2), likeness, products[:, 3] / (SIDE - 2), contrast / (SIDE - 2)
    )
