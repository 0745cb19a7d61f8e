"""Fusion of live streams: when to fuse, what may be published, and the state when nothing comes."""

import math
from collections import defaultdict
from typing import TYPE_CHECKING

from posefusion_ros.drives.stamps import StampGate
from posefusion_ros.errors import PosefusionError
from posefusion_ros.estimates import SECOND, Fix, Motion, Reason, TrackingState, Transition
from posefusion_ros.fusion.inputs import Inputs
from posefusion_ros.fusion.odometry import WheelTrack
from posefusion_ros.robot.pairing import Pairing
from posefusion_ros.settings.fusion import MAX_LATENESS
from posefusion_ros.settings.nodes import PairingSettings

if TYPE_CHECKING:
    from posefusion_ros.fusion.estimator import Fusion

WHEEL_PACE = SECOND // 30
SILENCE = 1.0


class LiveFusion:
    """Add inputs as they come, then call `advance`. `now` is seconds on a steady clock. Adding a bad input raises."""

    def __init__(self, fusion: "Fusion", settings: PairingSettings, max_coast_time: float) -> None:
        self._fusion, self._settings, self._max_coast_time = fusion, settings, max_coast_time
        self._wheels = WheelTrack()
        self._wheel_stamp = 0
        self._camera_heard = self._answered = self._advanced = self._tracked = -math.inf
        self.state = TrackingState.INITIALIZING
        self.reason: Reason | None = Reason.NO_INPUT
        """Why the newest frame has no pose."""
        self.transition: Transition | None = None
        self.stamp = self._published = self.late_inputs = 0
        self._start_timeline()

    def add(self, estimate: Fix | Motion, now: float, bare: bool) -> None:
        self._admit((type(estimate), bare), estimate.stamp, now)
        self._pairing.add(estimate, now, bare)
        if isinstance(estimate, Fix) and not bare:
            self._answered = now

    def add_no_fix(self, stamp: int, now: float, reason: Reason = Reason.UNMAPPED) -> None:
        self._admit(Reason, stamp, now)
        self._pairing.add_no_fix(stamp, now, reason)
        self._answered = now

    def add_wheels(self, motion: Motion, now: float) -> None:
        self._wheels.add(motion)
        if now - self._camera_heard > self._settings.camera_timeout and motion.stamp >= self.stamp + WHEEL_PACE:
            self._wheel_stamp = motion.stamp

    def relocalize(self) -> None:
        self._fusion.reset()
        self._pairing = Pairing(self._settings.deadline)
        self.state, self.reason = TrackingState.INITIALIZING, Reason.NO_INPUT

    def next_deadline(self) -> float | None:
        return self._pairing.next_deadline()

    def advance(self, now: float) -> list[Fix]:
        """The poses to publish. Their stamps rise from call to call unless time itself has jumped back."""
        ready = self._pairing.take_ready(now)
        if self._wheel_stamp > self.stamp and not ready:
            ready = [Inputs(self._wheel_stamp)]
        self._wheel_stamp = 0
        fixes = [fix for inputs in ready if (fix := self._fuse(inputs, now))]
        if self._is_silent(now):
            self.reason = Reason.NO_INPUT
            if now - self._tracked > self._max_coast_time and self.state != TrackingState.INITIALIZING:
                self.state = TrackingState.LOST
        return fixes

    def _fuse(self, inputs: Inputs, now: float) -> Fix | None:
        fused = self._fusion.fuse(inputs.stamp, inputs.absolute, inputs.relative, self._wheels.at(inputs.stamp), inputs.reason)
        if inputs.stamp > self.stamp:
            self.stamp, self._advanced = inputs.stamp, now
        else:
            self.late_inputs += 1
        fix = fused.fix if inputs.stamp > self._published else None
        if fix or inputs.stamp == self.stamp:
            # After a jump in time the estimator starts afresh, but whoever relied on the pose has lost it.
            restarted = fused.state == TrackingState.INITIALIZING and self.state != TrackingState.INITIALIZING
            self.state = TrackingState.LOST if restarted else fused.state
            # A source that answers every frame, and is alive, has fallen behind.
            behind = fused.reason is Reason.NO_INPUT and inputs.relative and now - self._answered < SILENCE
            self.reason, self.transition = Reason.OVERLOADED if behind else fused.reason, fused.transition
        if fused.state == TrackingState.TRACKING:
            self._tracked = now
        if fix:
            self._published = inputs.stamp
        return fix

    def _admit(self, stream: object, stamp: int, now: float) -> None:
        jumped = self._gates[stream].admit(stamp)
        self._camera_heard = now
        too_old = stamp < self.stamp - MAX_LATENESS
        if jumped or (too_old and self._is_silent(now)):
            self._fusion.reset()
            self._start_timeline()
            self._gates[stream].admit(stamp)
        elif too_old:
            raise PosefusionError("a stamp is over 2 s older than the other inputs'; put their publishers on one clock")

    def _start_timeline(self) -> None:
        self._pairing = Pairing(self._settings.deadline)
        self._gates: defaultdict[object, StampGate] = defaultdict(StampGate)
        self.stamp = self._published = 0

    def _is_silent(self, now: float) -> bool:
        return now - self._advanced > SILENCE
