"""What every fusion method keeps from one frame to the next."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from posefusion_ros.estimates import Fix, Fused, Reason, TrackingState
from posefusion_ros.fusion.filtering.measurements import observation_of
from posefusion_ros.fusion.filtering.modes import Lost, Mode
from posefusion_ros.fusion.filtering.wheels import WheelCalibration
from posefusion_ros.fusion.inputs import Inputs
from posefusion_ros.geometry.pose import Pose
from posefusion_ros.geometry.steps import steps_between

UNSTARTED = Fused(TrackingState.INITIALIZING, reason=Reason.NO_INPUT)


@dataclass(frozen=True)
class Memory:
    """All that a method knows after a frame. It never changes, so that a late input can be replayed from any frame."""

    answer: Fused = UNSTARTED
    mode: Mode = field(default_factory=Lost)
    calibration: WheelCalibration = field(default_factory=WheelCalibration)
    window: tuple[Any, ...] = ()
    """The recent frames of a pose graph or a pose network."""

    @property
    def state_without_pose(self) -> TrackingState:
        return TrackingState.INITIALIZING if self.answer.state is TrackingState.INITIALIZING else TrackingState.LOST


def pass_through(memory: Memory, inputs: Inputs) -> Memory:
    if (fix := inputs.absolute) is None:
        return replace(memory, answer=Fused(memory.state_without_pose, reason=inputs.why_no_fix))
    return replace(memory, answer=Fused(TrackingState.TRACKING, replace(fix, covariance=observation_of(fix).covariance)))


def moved_to(answer: Fused, map_from_camera: Pose) -> Fused:
    """The answer with another pose, for a method that has no covariance of its own. The region grows to cover the move."""
    if answer.fix is None or answer.fix.covariance is None or not np.isfinite(map_from_camera).all():
        return answer
    move = steps_between(map_from_camera, answer.fix.map_from_camera)
    return replace(answer, fix=Fix(answer.fix.stamp, map_from_camera, answer.fix.covariance + np.outer(move, move)))
