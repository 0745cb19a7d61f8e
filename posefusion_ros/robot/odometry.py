"""Odometry in both directions: the wheels' for fusion, and the camera's for a rig without wheels."""

from uuid import uuid4

import numpy as np

from posefusion_ros.errors import PosefusionError
from posefusion_ros.estimates import SECOND, Motion
from posefusion_ros.geometry.pose import Pose, invert
from posefusion_ros.robot.frames import is_jump, is_stale

MAX_WHEEL_GAP = SECOND
"""In a longer silence the driver may have started again from zero, which would pass for driving."""


class WheelOdometry:
    """Turns the base's odometry into the camera's motion, with a new epoch wherever the odometry is not continuous."""

    def __init__(self, max_speed: float) -> None:
        self._max_speed = max_speed
        self._epoch = ""
        self._stamp = 0
        self._odom_from_base = np.eye(4)
        self.epochs = 0

    def advance(self, stamp: int, odom_from_base: Pose, base_from_camera: Pose) -> Motion | None:
        """None for a repeated or out-of-order stamp."""
        if stamp <= 0:
            raise PosefusionError("the odometry has no stamp; mend its publisher")
        if is_stale(stamp, self._stamp):
            return None
        elapsed = stamp - self._stamp
        follows_on = self._epoch and 0 < elapsed <= MAX_WHEEL_GAP
        if not follows_on or is_jump(self._odom_from_base, odom_from_base, elapsed, self._max_speed):
            self._epoch = f"wheels_{uuid4().hex[:12]}"
            self.epochs += 1
        self._stamp, self._odom_from_base = stamp, odom_from_base
        return Motion(stamp, self._epoch, odom_from_base @ base_from_camera)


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
