"""Finding patches in an image again, to a fraction of a pixel."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import Array
from posefusion_ros.vision.kernels import make_probes, slide
from posefusion_ros.vision.patches import SIDE, Pyramid, square_grid

PIXEL_NOISE_FLOOR = 0.08
MAX_DEVIATION = 0.35
"""In samples. Along a direction that is less sure, such as a beam's edge, a patch stays wherever it was put."""
BURNT_OUT, BURN_DEVIATION = 250, 0.5
"""A grey level, and samples."""
MAX_ELONGATION = 5.0
MIN_CONTRAST = 3.0
"""In grey levels."""
WINDOW = square_grid(SIDE // 2 - 1)
_WIDE_STARTS = np.array(sorted((3.5 * square_grid(1).T).tolist(), key=np.linalg.norm))


@dataclass(frozen=True)
class Templates:
    """Pictures prepared for inverse-compositional alignment that ignores brightness and contrast."""

    probes: Array
    """(N, 4, K). A window's products with these are its shift across and down, its likeness and its mean."""
    softness: Array
    """(N, 2, 2): the inverse of the gradients' second moments."""

    @classmethod
    def of(cls, pictures: Array) -> "Templates":
        probes, softness = np.empty((len(pictures), 4, (SIDE - 2) ** 2), np.float32), np.empty((len(pictures), 2, 2), np.float32)
        make_probes(np.ascontiguousarray(pictures, np.uint8), probes, softness)
        return cls(probes, softness)

    def __getitem__(self, index: Array) -> "Templates":
        return Templates(self.probes[index], self.softness[index])

    @cached_property
    def is_corner(self) -> Array:
        """A patch on a line fits anywhere along it."""
        (a, b), (_, c) = self.softness.transpose(1, 2, 0)
        return np.asarray((a + c) ** 2 < (MAX_ELONGATION + 2 + 1 / MAX_ELONGATION) * (a * c - b * b))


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

    @property
    def is_textured(self) -> Array:
        """A flat part of the image is an obstacle or out of the light, and says nothing either way."""
        return np.asarray(self.contrast > MIN_CONTRAST)


def align(
    camera: Camera,
    pyramid: Pyramid,
    templates: Templates,
    pixels: Array,
    warps: Array,
    iterations: int = 4,
    tracking: bool = False,
    wide: bool = False,
) -> Alignment:
    """Slide each template from `pixels` to where it fits best. It reaches about three samples, or seven if `wide`.

    When `tracking`, the `pixels` come from the last result, so a patch that merely repeats them must count for nothing.
    """
    results, starts = np.empty((len(pixels), 5)), _WIDE_STARTS[: None if wide else 1]
    slide(pyramid.sheet, pyramid.affines(pixels, warps), np.ascontiguousarray(templates.probes), starts, iterations, results)
    likeness, to_plane = results[:, 2], warps / np.array([[camera.fx], [camera.fy]])
    # Smoothing leaves about one independent sample in ten.
    in_samples = ((1 - likeness**2) * (10 / WINDOW.shape[1]))[:, None, None] * templates.softness
    if tracking:
        in_samples += in_samples @ np.linalg.matrix_power(in_samples / MAX_DEVIATION**2, 4)
        # Where the image is burnt out, edges have moved towards their dark side.
        in_samples += (results[:, 3] + results[:, 4] > BURNT_OUT)[:, None, None] * BURN_DEVIATION**2 * np.eye(2)
    in_samples += PIXEL_NOISE_FLOOR**2 * np.eye(2)
    seen = camera.rays(pixels)[:, :2] + np.einsum("nij,nj->ni", to_plane, results[:, :2])
    return Alignment(seen, to_plane @ in_samples @ to_plane.swapaxes(1, 2), *results.T[2:])
