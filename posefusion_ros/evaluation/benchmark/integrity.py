"""Whether poses can be trusted: their covariance, and how they behave when the camera jumps."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import chi2

from posefusion_ros.estimates import SECOND, Fix
from posefusion_ros.evaluation.metrics import THRESHOLDS, Errors
from posefusion_ros.geometry.pose import invert, to_step
from posefusion_ros.geometry.trajectory import Trajectory

JUMP_METRES, JUMP_SPEED = 1.0, 10.0
"""A step from one frame to the next that passes both, the second in metres a second, is a jump."""


def coverage(fixes: Sequence[Fix], route: Trajectory, axes: int) -> float | None:
    """The share of the errors on the first `axes` of a pose that lie in the stated 95% region."""
    truth, inside = dict(zip(route.stamps.tolist(), route.poses, strict=True)), []
    limit = chi2.ppf(0.95, axes)
    for fix in fixes:
        if fix.stamp in truth and fix.covariance is not None:
            error = to_step(invert(fix.map_from_camera) @ truth[fix.stamp])[:axes]
            inside.append(error @ np.linalg.solve(fix.covariance[:axes, :axes], error) < limit)
    return float(np.mean(inside)) if inside else None


def recovery_seconds(errors: Errors, route: Trajectory) -> list[float]:
    """From the first frame after each jump to the first right pose. One that does not come before the next jump is infinite."""
    metres = np.linalg.norm(np.diff(route.poses[:, :3, 3], axis=0), axis=1)
    landings = 1 + np.flatnonzero((metres > JUMP_METRES) & (metres > JUMP_SPEED * np.diff(route.stamps) / SECOND))
    far, turned = THRESHOLDS["within_25cm_2deg"]
    waits = np.where((errors.metres < far) & (errors.degrees < turned), route.stamps - route.stamps[0], np.inf)
    stretches = zip(landings, np.split(waits, landings)[1:], strict=True)
    return [float(stretch.min() - (route.stamps[landing] - route.stamps[0])) / SECOND for landing, stretch in stretches]
