"""When the fused pose starts, coasts, rejects a fix, starts afresh and gives up."""

from dataclasses import replace

import numpy as np

from posefusion_ros.estimates import SECOND, Fix, Fused, TrackingState
from posefusion_ros.fusion.filtering.algebra import blend
from posefusion_ros.fusion.filtering.filter import Filter
from posefusion_ros.fusion.filtering.inputs import is_covariance, motion_between, observation_of, step_of
from posefusion_ros.fusion.filtering.state import SCALE, VELOCITY, Observation, State
from posefusion_ros.fusion.filtering.wheels import wheel_covariance
from posefusion_ros.fusion.memory import Inputs, Memory
from posefusion_ros.geometry.pose import Array, Pose, deviations, from_step, invert, make_pose, separation
from posefusion_ros.settings import FusionSettings

GATE_FLOOR = np.array([0.1, np.radians(3)])
"""A fix this near to the prediction is never an outlier."""
GATE_SIGMAS = 5
SCATTER_PACE = 0.1
FIXES_TO_OVERRULE = 3
MAX_ANGLE_UNCERTAINTY = np.radians(3)
FLOW_ALLOWANCE = 0.5
"""Of the uncertainty limits. Flow tends to fail just when the fixes do, and then by far more than one deviation."""
UNMEASURED_SPEED = np.array([2.0, 2.0])
"""Metres and radians a second by which the velocity may change while nothing measures it."""
MAX_UNMEASURED_SECONDS = 0.5
MARGIN = 0.5
"""Of the covariance at the last fix. A new site and compressed video err more than the training drives foretell."""


def pose_of(state: State | Observation) -> Pose:
    return make_pose(state.rotation, state.position)


class Tracker:
    def __init__(self, kalman: Filter, settings: FusionSettings) -> None:
        self._filter, self._settings = kalman, settings

    def step(self, memory: Memory, inputs: Inputs) -> Memory:
        if memory.state is None:
            return self._restart(memory, inputs)
        relative, interval = inputs.relative, (inputs.stamp - memory.stamp) / SECOND
        new_epoch = relative is not None and memory.relative is not None and relative.epoch != memory.relative.epoch
        # A step that began before the state did would cover ground that is already counted.
        flow = motion_between(memory.relative, relative) if memory.relative and memory.relative.stamp == memory.stamp else None
        wheels = motion_between(memory.wheels, inputs.wheels)
        if wheels is None and (new_epoch or (flow is None and interval > MAX_UNMEASURED_SECONDS)):
            return self._restart(memory, inputs)
        # Darkness breaks frame after frame. One break between good frames is a jump, which the wheels did not see.
        if relative and not new_epoch and memory.breaks == 1 and memory.fixed_at < memory.stamp:
            return self._restart(memory, inputs)
        lost = memory.answer.state is TrackingState.LOST
        if relative is None and wheels is None and inputs.absolute is None:
            return memory if lost else replace(memory, answer=Fused(TrackingState.COASTING))

        state = self._filter.forget_scale(memory.state) if new_epoch else memory.state
        wheels = None if wheels is None else memory.calibration.corrected(wheels)
        memory, fix = _screen(memory, inputs.absolute, *_prediction(state, interval, flow, wheels))
        if inputs.absolute and memory.challenge and (lost or memory.challenge[1] >= FIXES_TO_OVERRULE):
            return self._restart(memory, inputs)
        flow_step = step_of(flow, relative.covariance if relative else None)
        wheel_step = None if wheels is None else step_of(wheels, wheel_covariance(wheels, interval))
        observation = observation_of(fix)
        state = self._filter.advance(state, np.array([interval]), flow_step, observation, wheel_step)
        memory = replace(
            memory,
            state=state,
            stamp=inputs.stamp,
            fixed_at=inputs.stamp if fix else memory.fixed_at,
            relative=relative or memory.relative,
            wheels=inputs.wheels,
            breaks=(memory.breaks + 1 if new_epoch else 0) if relative else memory.breaks,
            fix=observation if fix else None,
            step=wheel_step if flow is None else flow_step,
            on_wheels=flow is None,
        )
        if fix and inputs.wheels:
            memory = replace(memory, calibration=memory.calibration.taught(inputs.wheels, pose_of(state)))
        return self._answer(memory, state, on_wheels=wheels is not None)

    def _restart(self, memory: Memory, inputs: Inputs) -> Memory:
        if inputs.absolute is None:
            return _lost(memory)
        fix, stamp = observation_of(inputs.absolute), inputs.stamp
        # Until its scatter is seen, a source that states no covariance may be a coarse one.
        scatter = memory.scatter if memory.state or fix.stated.item() else GATE_FLOOR
        state, calibration = self._filter.start(fix), replace(memory.calibration, mark=None)
        memory = Memory(memory.answer, state, relative=inputs.relative, wheels=inputs.wheels, fix=fix)
        memory = replace(memory, stamp=stamp, started_at=stamp, fixed_at=stamp, scatter=scatter, calibration=calibration)
        return self._answer(memory, state, on_wheels=False)

    def _answer(self, memory: Memory, state: State, on_wheels: bool) -> Memory:
        covariance = state.reported
        margin = MARGIN * covariance if memory.fixed_at == memory.stamp else memory.margin
        fused = Fix(memory.stamp, pose_of(self._filter.published(state)), covariance + margin)
        if not np.isfinite(fused.map_from_camera).all():
            return _lost(memory)
        if memory.fixed_at == memory.stamp:
            return replace(memory, answer=Fused(TrackingState.TRACKING, fused), margin=margin)
        settings = self._settings
        seconds = settings.max_wheel_coast_time if on_wheels else settings.max_coast_time
        limits = np.array([settings.max_uncertainty, MAX_ANGLE_UNCERTAINTY]) * (1 if on_wheels else FLOW_ALLOWANCE)
        if memory.stamp - memory.fixed_at > seconds * SECOND:
            return _lost(memory)
        if memory.answer.state is TrackingState.LOST or (deviations(covariance) > limits).any():
            # The state is kept: between the fixes of a sparse, coarse source it is unsure, but worth fusing with the next.
            return replace(memory, answer=Fused(TrackingState.LOST))
        maybe_jumped = memory.breaks == 1 and memory.relative and memory.relative.stamp == memory.stamp
        in_doubt = maybe_jumped or (memory.challenge and memory.challenge[1] > 1)
        return replace(memory, answer=Fused(TrackingState.COASTING, None if in_doubt else fused))


def _prediction(state: State, interval: float, flow: Array | None, wheels: Array | None) -> tuple[Pose, Array]:
    """Roughly where the camera is now, and the metres and radians that it could be from there."""
    mean, covariance = state.mean, state.covariance
    if flow is not None:
        motion = flow * np.repeat([mean[SCALE], 1], 3)
        doubt = np.array([GATE_SIGMAS * np.linalg.norm(flow[:3]) * covariance[SCALE, SCALE] ** 0.5, 0])
    elif wheels is not None:
        motion, doubt = wheels, np.zeros(2)
    else:
        motion, doubt = mean[VELOCITY] * interval, UNMEASURED_SPEED * interval
    return pose_of(state) @ from_step(motion), GATE_SIGMAS * deviations(covariance) + doubt


def _screen(memory: Memory, fix: Fix | None, predicted: Pose, reach: Array) -> tuple[Memory, Fix | None]:
    """Drop a fix that is far from the prediction, and count how many such fixes agree with each other."""
    if fix is None:
        return memory, None
    stated = deviations(fix.covariance) if is_covariance(fix.covariance) else 0
    limit = GATE_FLOOR + reach + GATE_SIGMAS * (memory.scatter + stated)
    apart = np.array(separation(predicted, fix.map_from_camera))
    if (apart < limit).all():
        return replace(memory, scatter=blend(memory.scatter, apart, SCATTER_PACE), challenge=None), fix
    agrees = memory.challenge and (np.array(separation(memory.challenge[0] @ predicted, fix.map_from_camera)) < limit).all()
    count = memory.challenge[1] + 1 if memory.challenge and agrees else 1
    return replace(memory, challenge=(fix.map_from_camera @ invert(predicted), count)), None


def _lost(memory: Memory) -> Memory:
    started = memory.answer.state is not TrackingState.INITIALIZING
    return Memory(Fused(TrackingState.LOST), calibration=replace(memory.calibration, mark=None)) if started else memory
