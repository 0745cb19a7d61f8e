"""Wheel odometry as the camera's motion, at the camera's stamps. Live and recorded odometry take the same way."""

import logging
import math
from bisect import bisect_left
from collections import deque
from collections.abc import Iterator
from uuid import uuid4

import numpy as np

from posefusion_ros.drives.drive import Drive
from posefusion_ros.drives.stamps import StampGate, is_stale
from posefusion_ros.errors import PosefusionError
from posefusion_ros.estimates import SECOND, Motion
from posefusion_ros.geometry.pose import Pose, from_step, invert, separation, to_step
from posefusion_ros.settings.robot import BridgeSettings

HISTORY = 3 * SECOND
MAX_GAP = SECOND // 2
MAX_EXTRAPOLATION = SECOND * 15 // 100
MAX_WHEEL_GAP = SECOND
"""In a longer silence the driver may have started again from zero, which would pass for driving."""
MAX_TURN_RATE = 2 * math.pi
STAMP_JITTER = 0.02


def is_jump(before: Pose, after: Pose, elapsed: int, max_speed: float) -> bool:
    """Whether the robot can't have driven from one pose to the other in `elapsed` nanoseconds."""
    metres, radians = separation(before, after)
    seconds = elapsed / SECOND + STAMP_JITTER
    return bool(metres > max_speed * seconds or radians > MAX_TURN_RATE * seconds)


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


class WheelTrack:
    """The last few seconds of one epoch's motion."""

    def __init__(self) -> None:
        self._gate = StampGate()
        self._motions: deque[Motion] = deque()
        self._jumps = 0

    def add(self, motion: Motion) -> None:
        self._jumps += self._gate.admit(motion.stamp)
        epoch = f"{motion.epoch}/{self._jumps}"
        if self._motions and self._motions[-1].epoch != epoch:
            self._motions.clear()
        self._motions.append(Motion(motion.stamp, epoch, motion.epoch_from_camera))
        while self._motions[0].stamp < motion.stamp - HISTORY:
            self._motions.popleft()

    def at(self, stamp: int) -> Motion | None:
        """Interpolated or briefly extrapolated; None where the wheels don't say."""
        motions = self._motions
        index = self._first_from(stamp)
        if index < len(motions) and motions[index].stamp == stamp:
            return motions[index]
        if index == 0 or len(motions) < 2 or stamp > motions[-1].stamp + MAX_EXTRAPOLATION:
            return None
        if index < len(motions):
            start, end = motions[index - 1], motions[index]
        else:
            # Looking back as far as ahead keeps two samples that came close together from magnifying their noise.
            start, end = motions[max(self._first_from(2 * motions[-1].stamp - stamp) - 1, 0)], motions[-1]
        span = end.stamp - start.stamp
        if span > MAX_GAP or stamp - end.stamp > span:
            return None
        step = to_step(invert(start.epoch_from_camera) @ end.epoch_from_camera)
        return Motion(stamp, end.epoch, start.epoch_from_camera @ from_step(step * (stamp - start.stamp) / span))

    def _first_from(self, stamp: int) -> int:
        return bisect_left(self._motions, stamp, key=lambda motion: motion.stamp)


class RecordedWheels:
    """A drive's odometry, if it has any that can be used. It is read at once. Stamps that are asked for must rise."""

    def __init__(self, drive: Drive) -> None:
        self._motions, self._track = recorded_motions(drive), WheelTrack()
        self._next = next(self._motions, None)

    def at(self, stamp: int) -> Motion | None:
        """From no later sample."""
        while self._next and self._next.stamp <= stamp:
            self._track.add(self._next)
            self._next = next(self._motions, None)
        return self._track.at(stamp)


def recorded_motions(drive: Drive) -> Iterator[Motion]:
    try:
        recorded = drive.wheel_odometry() if drive.is_sequence else None
        if not recorded:
            return
        if (mounting := drive.base_from_camera) is None:
            raise PosefusionError(f"{drive.path} does not say how the camera is mounted; record its TF, or add mounting.txt")
    except PosefusionError as error:
        logging.warning("the wheel odometry is not used: %s", error)
        return
    odometry = WheelOdometry(BridgeSettings.max_speed)
    for stamp, odom_from_base in zip(recorded.stamps.tolist(), recorded.poses, strict=True):
        if stamp > 0 and (motion := odometry.advance(stamp, odom_from_base, mounting)):
            yield motion
