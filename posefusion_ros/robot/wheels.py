"""Wheel odometry at the camera's stamps."""

from bisect import bisect_left
from collections import deque

from posefusion_ros.estimates import SECOND, Motion
from posefusion_ros.geometry.pose import from_step, invert, to_step
from posefusion_ros.robot.stamps import StampGate

HISTORY = 3 * SECOND
MAX_GAP = SECOND // 2
MAX_EXTRAPOLATION = SECOND * 15 // 100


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
