"""Fixes and motions as the filter takes them, for live use and for training alike."""

import numpy as np
import torch
from torch import Tensor

from posefusion_ros.estimates import Fix, Motion
from posefusion_ros.fusion.filter import Observation, Step
from posefusion_ros.geometry.pose import Array, invert, to_step

UNSTATED_FIX_DEVIATIONS = np.repeat([0.02, 0.003], 3)
"""Only a starting point: the network adapts to the innovations that it sees."""


def batch_of_one(values: Array | list[float]) -> Tensor:
    return torch.tensor(np.asarray(values, float)[None])


def usable_root(covariance: Array | None) -> Array | None:
    """None for a covariance that is absent, or all zeros or otherwise impossible, as many ROS sources send."""
    if covariance is None or not np.isfinite(covariance).all() or np.linalg.eigvalsh(covariance)[0] <= 0:
        return None
    return np.linalg.cholesky(covariance + 1e-14 * np.eye(6))


def observation_of(fix: Fix | None) -> Observation:
    pose, root = (fix.map_from_camera, usable_root(fix.covariance)) if fix else (np.eye(4), None)
    parts = pose[:3, :3], pose[:3, 3], np.diag(UNSTATED_FIX_DEVIATIONS) if root is None else root
    return Observation(*map(batch_of_one, (*parts, np.array([root is not None]), np.array([fix is not None]))))


def motion_between(earlier: Motion | None, later: Motion | None) -> Array | None:
    """None unless both belong to one epoch."""
    if earlier is None or later is None or earlier.epoch != later.epoch:
        return None
    return to_step(invert(earlier.epoch_from_camera) @ later.epoch_from_camera)


def step_of(motion: Array, covariance: Array | None) -> Step:
    stated = covariance is not None and usable_root(covariance) is not None
    if covariance is None or not stated:
        covariance = np.diag(np.repeat(0.02 * np.linalg.norm(motion.reshape(2, 3), axis=1) + (5e-4, 1e-4), 3) ** 2)
    return Step(batch_of_one(motion), batch_of_one(covariance), batch_of_one([stated]))
