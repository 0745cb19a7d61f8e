"""An image, with all that is known of how the camera formed it."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.spatial import cKDTree

from posefusion_ros.absolute.lens import RADIAL, Lens
from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import Array, Pose
from posefusion_ros.geometry.projection import project
from posefusion_ros.vision.blur import find_streak, without_streak
from posefusion_ros.vision.patches import Pyramid, place

NEIGHBOURS, REACH = 3, 60
"""A pixel is on a mover if so many of the nearest tracks are, within so many pixels."""


@dataclass(frozen=True)
class Movers:
    """The flow's tracks, and which of them do not move as the site does."""

    pixels: Array
    moving: Array

    @property
    def share(self) -> float:
        return float(self.moving.sum() / max(len(self.moving), 1))

    def cover(self, pixels: Array) -> Array:
        if self.moving.sum() < NEIGHBOURS:
            return np.zeros(len(pixels), bool)
        nearest = cKDTree(self.pixels).query(pixels, NEIGHBOURS, distance_upper_bound=REACH)[1]
        return np.asarray(np.append(self.moving, False)[nearest].all(1))


@dataclass(frozen=True)
class View:
    rectified: Camera
    """As calibrated."""
    image: Array
    pyramid: Pyramid
    lens: Lens = field(default_factory=Lens)
    velocity: Array = field(default_factory=lambda: np.zeros(6))
    movers: Movers = field(default_factory=lambda: Movers(np.empty((0, 2)), np.empty(0, bool)))

    @cached_property
    def camera(self) -> Camera:
        return self.lens.pinhole(self.rectified)

    def sharpened(self) -> "View | None":
        """Without its streak, if it seems to have one. Whether that helps, only the map can tell."""
        if (streak := find_streak(self.image)) is None:
            return None
        image = without_streak(self.image, streak)
        return replace(self, image=image, pyramid=Pyramid(image))

    def place(self, map_from_camera: Pose, points: Array, axes: Array) -> tuple[Array, Array, Array]:
        """Patches' pixels and warps, and how far the lens and the shutter have displaced them on the plane z = 1."""
        pixels, warps = place(self.camera, map_from_camera, points, axes)
        displacements = self.displacements(map_from_camera, points)
        return pixels + displacements * (self.camera.fx, self.camera.fy), warps, displacements

    def displacements(self, map_from_camera: Pose, points: Array) -> Array:
        return np.asarray(self.jacobians(map_from_camera, points)[1][:, :, RADIAL:] @ self.lens.mean[RADIAL:])

    def jacobians(self, map_from_camera: Pose, points: Array) -> tuple[Array, Array]:
        """Of the points' places on the plane z = 1: by the wobble, and by the lens. The pose is that of the middle row."""
        camera = self.camera
        plane, by_step = project((points - map_from_camera[:3, 3]) @ map_from_camera[:3, :3])
        rows = ((plane[:, 1:] * camera.fy + camera.cy) / camera.height - 0.5).clip(-1, 1)
        # A steady turn about each axis, and a nod that changes its rate.
        by_wobble = by_step[:, :, [3, 4, 5, 3]] * rows[:, :, None]
        by_wobble[:, :, 3] *= 2 * rows
        return by_wobble, self.lens.jacobian(plane, (by_step.reshape(-1, 6) @ self.velocity).reshape(-1, 2) * rows)
