"""What every fusion method takes for a frame, and what it keeps from one frame to the next."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from posefusion_ros.estimates import Fix, Fused, Motion, TrackingState
from posefusion_ros.fusion.filtering.inputs import observation_of
from posefusion_ros.fusion.filtering.state import Observation, State, Step
from posefusion_ros.fusion.filtering.wheels import WheelCalibration
from posefusion_ros.geometry.pose import Array, Pose, invert, to_step

UNSTARTED = Fused(TrackingState.INITIALIZING)


@dataclass(frozen=True)
class Inputs:
    stamp: int
    absolute: Fix | None = None
    relative: Motion | None = None
    wheels: Motion | None = None

    def updated(self, absolute: Fix | None, relative: Motion | None, wheels: Motion | None = None) -> "Inputs":
        """With those of the estimates that are there and finite."""
        return Inputs(
            self.stamp,
            absolute if absolute and np.isfinite(absolute.map_from_camera).all() else self.absolute,
            relative if relative and np.isfinite(relative.epoch_from_camera).all() else self.relative,
            wheels if wheels and np.isfinite(wheels.epoch_from_camera).all() else self.wheels,
        )


@dataclass(frozen=True)
class Memory:
    """All that fusion knows after a frame. It never changes, so that a late input can be replayed from any frame."""

    answer: Fused = UNSTARTED
    state: State | None = None
    stamp: int = 0
    """Of `state`."""
    started_at: int = 0
    fixed_at: int = 0
    relative: Motion | None = None
    wheels: Motion | None = None
    breaks: int = 0
    """Frames in a row that began a new epoch."""
    scatter: Array = field(default_factory=lambda: np.zeros(2))
    """The usual distance and angle from prediction to fix."""
    challenge: tuple[Pose, int] | None = None
    """The correction in the map that rejected fixes ask for, and how many in a row did."""
    calibration: WheelCalibration = field(default_factory=WheelCalibration)
    fix: Observation | None = None
    step: Step | None = None
    """What `state` last took in: the flow or, where `on_wheels`, the wheels."""
    on_wheels: bool = False
    margin: Array | float = 0.0
    """Added to the covariance that is published."""
    window: tuple[Any, ...] = ()
    """The recent frames of a pose graph or a pose network."""


def pass_through(memory: Memory, inputs: Inputs) -> Memory:
    if (fix := inputs.absolute) is None:
        return memory if memory.answer is UNSTARTED else replace(memory, answer=Fused(TrackingState.LOST))
    return replace(memory, answer=Fused(TrackingState.TRACKING, replace(fix, covariance=observation_of(fix).covariance)))


def moved_to(answer: Fused, map_from_camera: Pose) -> Fused:
    """The answer with another pose, for a method that has no covariance of its own. The region grows to cover the move."""
    if answer.fix is None or answer.fix.covariance is None or not np.isfinite(map_from_camera).all():
        return answer
    move = to_step(invert(map_from_camera) @ answer.fix.map_from_camera)
    return Fused(answer.state, Fix(answer.fix.stamp, map_from_camera, answer.fix.covariance + np.outer(move, move)))
