"""Fixes and motions as the filter takes them, for live use and for training alike."""

import math
from typing import TypeGuard

import numpy as np
from scipy.linalg.lapack import dpotrf

from posefusion_ros.estimates import Fix, Motion
from posefusion_ros.fusion.filtering.state import Observation, Step
from posefusion_ros.geometry.pose import Array, invert, to_step

UNSTATED_FIX_COVARIANCE = np.diag(np.repeat([0.02, 0.003], 3) ** 2)
"""Only a starting point: the network adapts to the innovations that it sees."""
UNSTATED_SLIP, UNSTATED_STEP_DEVIATIONS = 0.02, (5e-4, 1e-4)
_NO, _YES = np.zeros(1), np.ones(1)
_NO_FIX = Observation(np.eye(3), np.zeros(3), UNSTATED_FIX_COVARIANCE, _NO, _NO)


def observation_of(fix: Fix | None) -> Observation:
    if fix is None:
        return _NO_FIX
    covariance, stated = (fix.covariance, _YES) if is_covariance(fix.covariance) else (UNSTATED_FIX_COVARIANCE, _NO)
    return Observation(fix.map_from_camera[:3, :3], fix.map_from_camera[:3, 3], covariance, stated, _YES)


def motion_between(earlier: Motion | None, later: Motion | None) -> Array | None:
    """None unless both belong to one epoch."""
    if earlier is None or later is None or earlier.epoch != later.epoch:
        return None
    return to_step(invert(earlier.epoch_from_camera) @ later.epoch_from_camera)


def step_of(motion: Array | None, covariance: Array | None) -> Step:
    if motion is not None and is_covariance(covariance):
        return Step(motion, covariance, _YES, _YES)
    motion, present = (np.zeros(6), _NO) if motion is None else (motion, _YES)
    deviations = UNSTATED_SLIP * np.linalg.norm(motion.reshape(2, 3), axis=1) + UNSTATED_STEP_DEVIATIONS
    return Step(motion, np.diag(deviations.repeat(3) ** 2), _NO, present)


def is_covariance(matrix: Array | None) -> TypeGuard[Array]:
    """Many ROS sources send all zeros, or something else that no covariance can be."""
    return matrix is not None and math.isfinite(matrix.sum()) and dpotrf(matrix)[1] == 0
