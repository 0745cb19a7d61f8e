"""How a lens differs from its calibration, and keyframes with that difference taken out."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from posefusion_ros.geometry.camera import Camera, Rectifier
from posefusion_ros.geometry.pose import Array
from posefusion_ros.mapping.keyframes import Keyframe
from posefusion_ros.vision.features import Features


class LensError(NamedTuple):
    """In the undistorted view of the calibration, the ray x appears at `(1 + focal) * (1 + radial * |x|²) * x + centre`."""

    focal: float = 0.0
    radial: float = 0.0
    centre_x: float = 0.0
    centre_y: float = 0.0

    def true_camera(self, stated: Camera) -> Camera:
        fx, fy, zoom = stated.fx, stated.fy, 1 + self.focal
        cx, cy = stated.cx + self.centre_x * fx, stated.cy + self.centre_y * fy
        return replace(stated, fx=fx * zoom, fy=fy * zoom, cx=cx, cy=cy, distortion=(self.radial, 0.0, 0.0, 0.0))

    def rays(self, seen: Array) -> Array:
        """On the plane z = 1, the true rays of what the calibration puts at `seen`."""
        bent = rays = (seen - (self.centre_x, self.centre_y)) / (1 + self.focal)
        for _ in range(8):
            rays = bent / (1 + self.radial * (rays**2).sum(1, keepdims=True))
        return np.asarray(rays)

    def corrector(self, stated: Camera) -> Callable[[Keyframe], Keyframe]:
        rectify = Rectifier(self.true_camera(stated))

        def features(own: Features) -> Features:
            return replace(own, seen=self.rays(own.seen))

        return lambda own: Keyframe(own.stamp, rectify.pinhole, lambda: rectify(own.image), lambda: features(own.features))

    def describe(self, stated: Camera) -> str:
        parts = [f"a focal length {abs(self.focal):.2%} {'longer' if self.focal > 0 else 'shorter'}"] * bool(self.focal)
        parts += [f"k1 off by {self.radial:+.3f}"] * bool(self.radial)
        shift = 100 * self.centre_x * stated.fx / stated.width, 100 * self.centre_y * stated.fy / stated.height
        parts += [f"a centre {shift[0]:+.2f}% of the width across and {shift[1]:+.2f}% of the height down"] * any(shift)
        return " and ".join(parts)


def lens_jacobian(rays: Array) -> Array:
    """(N, 2, 4): of where rays appear, by a small `LensError`."""
    return np.dstack([rays, rays * (rays**2).sum(1, keepdims=True), np.tile(np.eye(2), (len(rays), 1, 1))])
