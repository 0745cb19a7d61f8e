"""The transform from map to odom: what must be added to the odometry to put the robot where fusion says it is."""

import math
from collections import deque
from collections.abc import Callable

from posefusion_ros.estimates import SECOND
from posefusion_ros.geometry.pose import Pose, from_step, invert, separation, to_step
from posefusion_ros.robot.frames import flatten
from posefusion_ros.settings.robot import BridgeSettings

SNAP_METRES, SNAP_RADIANS = 0.2, math.radians(5)
"""A larger correction is made at once: gliding to it would pass through poses that are wrong."""
WAITING_POSES = 32


class Correction:
    """Pairs each pose with the odometry of the same instant, which may come later. `now` is seconds on a steady clock."""

    def __init__(self, settings: BridgeSettings, odometry_at: Callable[[int], Pose | None]) -> None:
        self._settings, self._odometry_at = settings, odometry_at
        self._waiting: deque[tuple[int, Pose, float]] = deque(maxlen=WAITING_POSES)
        self._map_from_odom: Pose | None = None
        self._stamp, self._arrival = 0, -math.inf

    def add(self, stamp: int, map_from_base: Pose, now: float) -> None:
        self._waiting.append((stamp, map_from_base, now))

    def clear(self) -> None:
        self._waiting.clear()
        self._map_from_odom = None

    def map_from_odom(self, now: float) -> Pose | None:
        """None unless it rests on a pose that came within the timeout."""
        if now - self._arrival > self._settings.pose_timeout:
            self._map_from_odom = None
        self._pair_newest()
        return self._map_from_odom if now - self._arrival <= self._settings.pose_timeout else None

    def _pair_newest(self) -> None:
        for index in reversed(range(len(self._waiting))):
            stamp, map_from_base, arrival = self._waiting[index]
            odom_from_base = self._odometry_at(stamp)
            if odom_from_base is not None:
                self._correct(stamp, map_from_base, flatten(odom_from_base) if self._settings.planar else odom_from_base)
                self._stamp, self._arrival = stamp, arrival
                for _ in range(index + 1):
                    self._waiting.popleft()
                return

    def _correct(self, stamp: int, map_from_base: Pose, odom_from_base: Pose) -> None:
        if self._map_from_odom is not None and self._settings.smoothing_time and stamp > self._stamp:
            # Blend at the robot. About odom's origin, which may be far away, a slight turn would throw the robot aside.
            expected = self._map_from_odom @ odom_from_base
            metres, radians = separation(expected, map_from_base)
            if metres < SNAP_METRES and radians < SNAP_RADIANS:
                share = -math.expm1((self._stamp - stamp) / SECOND / self._settings.smoothing_time)
                map_from_base = expected @ from_step(share * to_step(invert(expected) @ map_from_base))
        self._map_from_odom = map_from_base @ invert(odom_from_base)
