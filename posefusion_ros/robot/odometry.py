"""Odometry from the camera, for a rig without wheels."""

import numpy as np

from posefusion_ros.fusion.odometry import is_jump
from posefusion_ros.geometry.pose import Pose, invert


class CameraOdometry:
    """A continuous `odom_from_base` made of the fused pose's steps. Its jumps are left out, for map to odom to take."""

    def __init__(self, max_speed: float) -> None:
        self._max_speed = max_speed
        self._last: tuple[int, Pose] | None = None
        self._odom_from_base = np.eye(4)

    def advance(self, stamp: int, map_from_base: Pose) -> Pose:
        if self._last:
            last_stamp, before = self._last
            if stamp > last_stamp and not is_jump(before, map_from_base, stamp - last_stamp, self._max_speed):
                self._odom_from_base = self._odom_from_base @ invert(before) @ map_from_base
        self._last = stamp, map_from_base
        return self._odom_from_base

    def interrupt(self) -> None:
        """What the robot does until the next pose is unknown."""
        self._last = None
