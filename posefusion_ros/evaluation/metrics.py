"""A trajectory's errors against a drive's reference poses, frame by frame and summed up. Nothing is aligned."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from posefusion_ros.geometry.pose import Array, Pose, separation
from posefusion_ros.geometry.trajectory import Trajectory

THRESHOLDS = {"within_5cm_5deg": (0.05, 5), "within_25cm_2deg": (0.25, 2), "within_50cm_5deg": (0.5, 5)}
WRONG_METRES, WRONG_DEGREES = 1, 10


@dataclass(frozen=True)
class Errors:
    """One entry for each frame that has a reference pose. A frame with no estimate has infinite errors."""

    stamps: Array
    positions: Array
    """Where the estimate put the camera, or NaN."""
    metres: Array
    degrees: Array

    @property
    def posed(self) -> Array:
        return np.asarray(np.isfinite(self.metres))


def measure(stamps: Array, reference: Pose, estimate: Trajectory) -> Errors:
    posed, indices = estimate.pair(stamps)
    metres, radians = np.full((2, len(stamps)), np.inf)
    metres[posed], radians[posed] = separation(estimate.poses[indices], reference[posed])
    positions = np.full((len(stamps), 3), np.nan)
    positions[posed] = estimate.poses[indices, :3, 3]
    return Errors(stamps, positions, metres, np.degrees(radians))


def figures(errors: Errors) -> dict[str, Any]:
    """Shares are of all frames. A figure that is infinite or undefined is None."""
    metres, degrees, posed, stamps = errors.metres, errors.degrees, errors.posed, errors.stamps
    return {
        "frames": len(stamps),
        "paired": int(posed.sum()),
        "posed": float(posed.mean()),
        "no_pose": float((~posed).mean()),
        "median_m": _finite(np.median(metres)),
        "median_deg": _finite(np.median(degrees)),
        **{name: float(((metres < far) & (degrees < turned)).mean()) for name, (far, turned) in THRESHOLDS.items()},
        "wrong": float((posed & ((metres > WRONG_METRES) | (degrees > WRONG_DEGREES))).mean()),
        "over_25cm": float((posed & (metres > 0.25)).mean()),
        "longest_gap_s": float(np.diff(np.concatenate([stamps[:1], stamps[posed], stamps[-1:]])).max() / 1e9),
        "position_m": _spread(metres[posed]),
        "orientation_deg": _spread(degrees[posed]),
    }


def _spread(errors: Array) -> dict[str, float | None]:
    names = ("median", "mean", "rmse", "p95", "p99", "max")
    if not len(errors):
        return dict.fromkeys(names)
    values = np.median(errors), errors.mean(), np.sqrt(np.mean(errors**2)), *np.percentile(errors, [95, 99]), errors.max()
    return {name: _finite(value) for name, value in zip(names, values, strict=True)}


def _finite(value: Any) -> float | None:
    return float(value) if np.isfinite(value) else None
