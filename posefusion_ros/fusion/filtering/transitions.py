"""Which way a frame takes the tracker. Nothing here runs the filter."""

from dataclasses import dataclass

import numpy as np

from posefusion_ros.estimates import SECOND, Fix, Reason, Transition
from posefusion_ros.fusion.filtering.measurements import is_covariance, motion_between
from posefusion_ros.fusion.filtering.modes import Candidate, Following, Track
from posefusion_ros.fusion.filtering.state import SCALE, VELOCITY, pose_of
from posefusion_ros.fusion.filtering.wheels import WheelCalibration, wheel_covariance
from posefusion_ros.fusion.inputs import Inputs
from posefusion_ros.fusion.policy import Policy
from posefusion_ros.geometry.pose import Array, Pose, deviations, invert, separation, sizes
from posefusion_ros.geometry.steps import stepped


@dataclass(frozen=True)
class Prediction:
    """The steps that lead from the track to a frame, and roughly where they end."""

    interval: float
    flow: Array | None
    wheels: Array | None
    new_epoch: bool
    """Of the flow."""
    pose: Pose
    moved: Pose
    """Since the last fix."""
    deviations: Array

    @property
    def is_measured(self) -> bool:
        return self.flow is not None or self.wheels is not None

    def residual(self, fix: Fix) -> Array:
        return np.array(separation(self.pose, fix.map_from_camera))


def predict(policy: Policy, track: Track, calibration: WheelCalibration, inputs: Inputs) -> Prediction:
    interval, earlier, later = (inputs.stamp - track.stamp) / SECOND, track.relative, inputs.relative
    wheels = motion_between(track.wheels, inputs.wheels)
    wheels = None if wheels is None else calibration.corrected(wheels)
    # A step that began before the state did would cover ground that is already counted.
    flow = motion_between(earlier, later) if earlier and earlier.stamp == track.stamp else None
    mean, covariance = track.state.mean, track.state.covariance
    to_metres = np.repeat([mean[SCALE], 1], 3)
    if inputs.absolute is None and wheels is not None and flow is not None:
        # With no fix to check it, the flow may follow whatever moves in view. The wheels cannot. It still mends their
        # heading while fixes are merely late or sparse, if it agrees with them.
        agrees = (sizes(flow * to_metres - wheels) < policy.sigmas * deviations(wheel_covariance(wheels, interval))).all()
        flow = flow if agrees and inputs.reason is None else None

    if flow is not None:
        step, doubt = flow * to_metres, sizes(flow) * (covariance[SCALE, SCALE] ** 0.5, 0)
    elif wheels is not None:
        step, doubt = wheels, np.zeros(2)
    else:
        step, doubt = mean[VELOCITY] * interval, deviations(covariance[VELOCITY, VELOCITY]) * interval
    new_epoch = bool(earlier and later and earlier.epoch != later.epoch)
    pose, moved = stepped(pose_of(track.state), step), stepped(track.moved, step)
    return Prediction(interval, flow, wheels, new_epoch, pose, moved, deviations(covariance) + doubt)


def choose(policy: Policy, mode: Following, prediction: Prediction, inputs: Inputs) -> Transition:
    track, fix = mode.track, inputs.absolute
    if _is_cut_off(policy, track, prediction, inputs):
        return Transition.STARTED if fix else Transition.DROPPED
    if fix is None:
        # Not even the wheels may carry on from fixes that their source has taken back.
        if inputs.reason is Reason.RETRACTED or (prediction.flow is not None and inputs.reason in policy.against_flow):
            return Transition.DROPPED
        return Transition.CARRIED if prediction.is_measured else Transition.PAUSED
    if (prediction.residual(fix) < _gate(policy, track, prediction, fix)).all():
        return Transition.CORRECTED
    if prediction.new_epoch:
        return Transition.STARTED
    if _blames_motion(policy, track, prediction, fix):
        return Transition.RESTARTED
    overruled = challenge(policy, mode, prediction, fix)[1] >= policy.fixes_to_overrule
    return Transition.OVERRULED if overruled else Transition.CHALLENGED


def challenge(policy: Policy, mode: Following, prediction: Prediction, fix: Fix) -> tuple[Pose, int]:
    """The correction that a rejected fix asks for, and how many in a row have asked for that one."""
    agreeing = 0
    if isinstance(mode, Candidate):
        apart = np.array(separation(mode.correction @ prediction.pose, fix.map_from_camera))
        agreeing = mode.fixes * bool((apart < _gate(policy, mode.track, prediction, fix)).all())
    return fix.map_from_camera @ invert(prediction.pose), agreeing + 1


def _is_cut_off(policy: Policy, track: Track, prediction: Prediction, inputs: Inputs) -> bool:
    """Whether nothing leads from the track to this frame any more."""
    on_wheels, unfixed = prediction.wheels is not None, (inputs.stamp - track.trail.last.stamp) / SECOND
    # Darkness breaks frame after frame. One break between good frames is a jump, which the wheels did not see.
    jumped = inputs.relative and not prediction.new_epoch and track.breaks == 1 and track.fix is None
    unmeasured = not prediction.is_measured and (prediction.new_epoch or prediction.interval > policy.max_gap)
    patience = policy.max_wheel_coast_time if on_wheels else policy.max_coast_time
    return bool(jumped or unmeasured or (unfixed > patience and not (track.fix and inputs.absolute)))


def _gate(policy: Policy, track: Track, prediction: Prediction, fix: Fix) -> Array:
    return np.asarray(policy.tolerance + policy.sigmas * (prediction.deviations + track.trail.noise(fix)))


def _blames_motion(policy: Policy, track: Track, prediction: Prediction, fix: Fix) -> bool:
    """The fix and the motion disagree, and the earlier fixes cast the third vote.

    A source that vouches for its fix with a covariance is believed wherever the camera can have got to. Any other is
    believed unless measured motion continues the earlier fixes better.
    """
    trail = track.trail
    reach = policy.tolerance + trail.reach(policy, fix.stamp) + policy.sigmas * trail.noise(fix)
    rivals = np.array([fix.map_from_camera, prediction.pose])
    of_fix, of_motion = (np.transpose(separation(trail.extrapolated(fix.stamp), rivals)) / reach).max(1)
    can_be_outvoted = prediction.is_measured and len(trail.fixes) > 1 and not is_covariance(fix.covariance)
    return bool(of_fix < 1 and not (can_be_outvoted and of_motion < of_fix))
