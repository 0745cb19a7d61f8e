"""Wheel odometry's systematic errors, learned while the camera is localized so that they are gone when it is not."""

from dataclasses import dataclass, field

import numpy as np

from posefusion_ros.estimates import Motion
from posefusion_ros.fusion.filtering.measurements import motion_between
from posefusion_ros.geometry.pose import Array, Pose, invert, to_step

SEGMENT = 0.3
"""Metres or radians between the fixes that one lesson compares."""
RETAINED = 0.995
"""Of the earlier lessons, at each new one."""
RIDGE = 0.05
MAX_DISAGREEMENT = 0.25
DEVIATIONS = np.array([[0.02, 0, 0.003], [0.006, 0.015, 0.002]])
"""Of position and of orientation, after a metre, a radian and a second."""


def wheel_covariance(motion: Array, interval: float) -> Array:
    """Variances grow with the metres driven and radians turned, and with time for the body's sway."""
    metres, radians = np.linalg.norm(motion.reshape(2, 3), axis=1)
    return np.diag((DEVIATIONS**2 @ (metres, radians, interval)).repeat(3))


@dataclass(frozen=True)
class WheelCalibration:
    """The error of a step as a linear function of the step. That covers wheel size, track width, drift and mounting."""

    moments: Array = field(default_factory=lambda: np.zeros((6, 6)))
    cross_moments: Array = field(default_factory=lambda: np.zeros((6, 6)))
    mark: tuple[Motion, Pose] | None = None

    def corrected(self, motion: Array) -> Array:
        return np.asarray(motion + motion @ np.linalg.solve(self.moments + RIDGE * np.eye(6), self.cross_moments))

    def taught(self, wheels: Motion, map_from_camera: Pose) -> "WheelCalibration":
        moments, cross_moments = self.moments, self.cross_moments
        if self.mark and (motion := motion_between(self.mark[0], wheels)) is not None:
            size = np.linalg.norm(motion)
            if size < SEGMENT:
                return self
            error = to_step(invert(self.mark[1]) @ map_from_camera) - motion
            # A slip or a long gap says nothing about the wheels' steady errors.
            if size < 3 * SEGMENT and np.linalg.norm(error) < MAX_DISAGREEMENT * size:
                moments = RETAINED * moments + np.outer(motion, motion)
                cross_moments = RETAINED * cross_moments + np.outer(motion, error)
        return WheelCalibration(moments, cross_moments, (wheels, map_from_camera))
