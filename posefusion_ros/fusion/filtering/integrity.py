"""Solution separation: the filter's pose against that of the fixes alone, which no failed motion source can mislead."""

import numpy as np

from posefusion_ros.estimates import Fix
from posefusion_ros.fusion.filtering.algebra import blend
from posefusion_ros.fusion.filtering.modes import Track
from posefusion_ros.fusion.policy import Policy
from posefusion_ros.geometry.pose import Array, Pose, deviations, isotropic, separation
from posefusion_ros.geometry.steps import stepped, steps_between

DEGREES_OF_FREEDOM = 6


def tempered(policy: Policy, track: Track, pose: Pose, covariance: Array) -> Fix:
    """For a frame with a fix: the filter's pose, drawn back towards that fix as far as the motion is in doubt."""
    trail, fix = track.trail, track.trail.last.map_from_camera
    if not (deviations(covariance)[0] <= policy.max_uncertainty and np.isfinite(pose).all()):
        return Fix(track.stamp, fix, trail.covariance(trail.scatter))
    # The steady height owes nothing to the motion, so that part of the move stays.
    levelling = track.state.levelling * (track.state.height - fix[2, 3])
    move = blend(levelling, steps_between(fix, pose), trail.skill.repeat(3))
    # Hausman's test: a move that only removes the fix's error has at most the fix's covariance.
    mahalanobis = move @ np.linalg.solve(trail.covariance(trail.seen_scatter), move)
    move = move * DEGREES_OF_FREEDOM / max(mahalanobis, DEGREES_OF_FREEDOM)
    return Fix(track.stamp, stepped(fix, move), covariance)


def carried(policy: Policy, track: Track, pose: Pose, covariance: Array) -> Fix | None:
    """For a frame with none: the filter's pose, with a covariance that covers a flow gone astray. None if it is too unsure."""
    limits = np.array([policy.max_uncertainty, policy.tolerance[1]])
    if not track.on_wheels:
        covariance = covariance + isotropic(track.trail.drift(track.stamp))
        if not (policy.flow_sigmas * deviations(covariance) <= limits).all():
            return None
        # A flow that begins to follow something in view cannot be told from a camera that swerves.
        apart = separation(pose, track.trail.extrapolated(track.stamp, smoothly=True))
        covariance = covariance + isotropic(np.array(apart))
    return Fix(track.stamp, pose, covariance) if (deviations(covariance) <= limits).all() else None
