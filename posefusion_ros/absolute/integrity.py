"""The one check that decides whether a pose is published: solution separation, as satellite receivers use it.

A mover, a pushed pallet, a wrong lens and a view of parallel edges all show as halves of the image that give other poses
than the whole, or none.
"""

import numpy as np

from posefusion_ros.absolute.lens import MODEL_ERRORS
from posefusion_ros.absolute.patch_matcher import Match
from posefusion_ros.absolute.policy import Policy
from posefusion_ros.estimates import Reason
from posefusion_ros.geometry.pose import Array, deviations

FIT_INFLATION, COHERENT = 3.0, 0.55
"""Fitted on simulated sites, so that the 95% region holds 95% of the errors."""


def covariance_of(match: Match) -> Array:
    return np.asarray(_from_image(match) + _from_lens(match))


def fit_covariance(match: Match) -> Array:
    """Patches that are found by chance lie where the guess put them. They agree with each other, and say nothing."""
    return np.asarray(FIT_INFLATION * max(1, COHERENT / match.coherence) ** 4 * match.solution.covariance)


def protection_level(match: Match, policy: Policy) -> Array:
    """Metres and radians that bound the error even if any one half of the sightings is false."""
    solution = match.solution
    apart = np.linalg.norm(solution.separations.reshape(-1, 2, 3), axis=2)
    spreads = np.sqrt(solution.half_covariances.diagonal(0, 1, 2).reshape(-1, 2, 3).sum(2))
    return np.asarray((apart + policy.protection_sigmas * spreads).max(0))


def objection(match: Match, policy: Policy, refused: Match | None = None) -> Reason | None:
    """Why the match's pose must not be published, if there is a reason. `refused` is the frame before's, if it failed."""
    if policy.is_chance(match):
        return Reason.BLOCKED
    if policy.doubts_lens(match):
        return Reason.CALIBRATION
    # A weak view's covariance is itself noisy, so one lucky frame among refused ones proves nothing.
    own = _from_image(match)
    if (deviations(np.maximum(own, (own + _from_image(refused)) / 2) if refused else own) > policy.max_deviations).any():
        return Reason.UNCERTAIN
    if deviations(covariance_of(match))[0] > policy.max_deviation_with_lens:
        return Reason.CALIBRATION
    return Reason.INCONSISTENT if (protection_level(match, policy) > policy.alert_limits).any() else None


def _from_image(match: Match) -> Array:
    """The fit's own, and what the halves' scatter shows of errors that sightings share."""
    separations = match.solution.separations
    return np.asarray(fit_covariance(match) + separations.T @ separations / len(separations))


def _from_lens(match: Match) -> Array:
    covariance = match.lens.covariance + np.diag((MODEL_ERRORS * match.lens.mean) ** 2)
    return np.asarray(match.solution.by_lens @ covariance @ match.solution.by_lens.T)
