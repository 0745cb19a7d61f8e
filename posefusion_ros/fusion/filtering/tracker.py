"""Runs the filter through the tracker's states, and decides what each frame publishes."""

from dataclasses import replace

import numpy as np

from posefusion_ros.estimates import Fix, Fused, Reason, TrackingState, Transition
from posefusion_ros.fusion.filtering.filter import Filter
from posefusion_ros.fusion.filtering.integrity import carried, tempered
from posefusion_ros.fusion.filtering.measurements import observation_of, step_of
from posefusion_ros.fusion.filtering.modes import Candidate, Carried, Following, Lost, Mode, Track, Tracking
from posefusion_ros.fusion.filtering.state import pose_of
from posefusion_ros.fusion.filtering.trail import Trail
from posefusion_ros.fusion.filtering.transitions import Prediction, challenge, choose, predict
from posefusion_ros.fusion.filtering.wheels import WheelCalibration, wheel_covariance
from posefusion_ros.fusion.inputs import Inputs
from posefusion_ros.fusion.memory import Memory
from posefusion_ros.fusion.policy import Policy

MARGIN = 0.5
"""Of the covariance at the last fix. A new site and compressed video err more than the training drives foretell."""


class Tracker:
    def __init__(self, kalman: Filter, policy: Policy) -> None:
        self._filter, self.policy = kalman, policy

    def step(self, memory: Memory, inputs: Inputs) -> Memory:
        if isinstance(memory.mode, Lost):
            transition = Transition.STARTED if inputs.absolute else Transition.DROPPED
            mode: Mode = self._started(inputs)
        else:
            prediction = predict(self.policy, memory.mode.track, memory.calibration, inputs)
            transition = choose(self.policy, memory.mode, prediction, inputs)
            mode = self._follow(transition, memory.mode, prediction, inputs)
        answer = replace(self._answer(memory, mode, inputs), transition=transition)
        return Memory(answer, mode, _calibrated(memory.calibration, mode), memory.window)

    def _follow(self, transition: Transition, mode: Following, prediction: Prediction, inputs: Inputs) -> Mode:
        track, fix = mode.track, inputs.absolute
        match transition:
            case Transition.CORRECTED:
                return Tracking(self._advanced(track, prediction, inputs, fix))
            case Transition.CARRIED:
                after = self._advanced(track, prediction, inputs, None)
                return replace(mode, track=after) if isinstance(mode, Candidate) else Carried(after)
            case Transition.CHALLENGED if fix:
                return Candidate(self._advanced(track, prediction, inputs, None), *challenge(self.policy, mode, prediction, fix))
            case Transition.RESTARTED if fix:
                return self._started(inputs, track.trail.extended(fix, prediction.pose, prediction.moved))
            case Transition.STARTED | Transition.OVERRULED if fix:
                return self._started(inputs, Trail((fix,), track.trail.scatter))
        return mode if transition is Transition.PAUSED else Lost()

    def _started(self, inputs: Inputs, trail: Trail | None = None) -> Tracking | Lost:
        if inputs.absolute is None:
            return Lost()
        fix = observation_of(inputs.absolute)
        # Until its scatter is seen, a source that states no covariance may be a coarse one.
        trail = trail or Trail((inputs.absolute,), (1 - fix.stated) * self.policy.tolerance)
        state = self._filter.start(fix)
        return Tracking(Track(state, inputs.stamp, trail, inputs.relative, inputs.wheels, fix, margin=MARGIN * state.reported))

    def _advanced(self, track: Track, prediction: Prediction, inputs: Inputs, fix: Fix | None) -> Track:
        relative, wheels, observation = inputs.relative, prediction.wheels, observation_of(fix)
        flow_step = step_of(prediction.flow, relative.covariance if relative else None)
        wheel_step = None if wheels is None else step_of(wheels, wheel_covariance(wheels, prediction.interval))
        state = self._filter.forget_scale(track.state) if prediction.new_epoch else track.state
        state = self._filter.advance(state, np.array([prediction.interval]), flow_step, observation, wheel_step)
        track = replace(
            track,
            state=state,
            stamp=inputs.stamp,
            relative=relative or track.relative,
            wheels=inputs.wheels,
            fix=observation if fix else None,
            step=wheel_step if prediction.flow is None else flow_step,
            on_flow=prediction.flow is not None,
            on_wheels=wheels is not None,
            breaks=(track.breaks + 1) * prediction.new_epoch if relative else track.breaks,
            is_new=False,
            moved=np.eye(4) if fix else prediction.moved,
        )
        if fix is None:
            return track
        trail = track.trail.extended(fix, prediction.pose, prediction.moved)
        return replace(track, trail=trail, margin=MARGIN * state.reported)

    def _answer(self, before: Memory, mode: Mode, inputs: Inputs) -> Fused:
        if isinstance(mode, Lost):
            return Fused(before.state_without_pose, reason=inputs.why_no_fix)
        track, was_lost = mode.track, before.answer.state is TrackingState.LOST
        if track.stamp < inputs.stamp:
            return Fused(TrackingState.LOST if was_lost else TrackingState.COASTING, reason=inputs.why_no_fix)
        pose, covariance = pose_of(self._filter.published(track.state)), track.state.reported + track.margin
        if isinstance(mode, Tracking):
            return Fused(TrackingState.TRACKING, tempered(self.policy, track, pose, covariance))

        reason = Reason.INCONSISTENT if isinstance(mode, Candidate) else inputs.why_no_fix
        if was_lost or (fix := carried(self.policy, track, pose, covariance)) is None:
            # The state is kept: between the fixes of a sparse, coarse source it is unsure, but worth fusing with the next.
            return Fused(TrackingState.LOST, reason=reason)
        maybe_jumped = track.breaks == 1 and inputs.relative
        if maybe_jumped or (isinstance(mode, Candidate) and mode.fixes > 1):
            return Fused(TrackingState.COASTING, reason=reason)
        return Fused(TrackingState.COASTING, fix)


def _calibrated(calibration: WheelCalibration, mode: Mode) -> WheelCalibration:
    if isinstance(mode, Lost) or mode.track.is_new:
        return replace(calibration, mark=None)
    if isinstance(mode, Tracking) and mode.track.wheels:
        return calibration.taught(mode.track.wheels, pose_of(mode.track.state))
    return calibration
