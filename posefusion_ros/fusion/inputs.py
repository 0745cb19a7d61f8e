"""Fixes and motions as the filter takes them, for live use and for training alike."""

import numpy as np
import torch
from torch import Tensor

from posefusion_ros.estimates import Fix, Motion
from posefusion_ros.fusion.filter import Observation, Step
from posefusion_ros.geometry.pose import Array, invert, to_step

UNSTATED_FIX_COVARIANCE = np.diag(np.repeat([0.02, 0.003], 3) ** 2)
"""Only a starting point: the network adapts to the innovations that it sees."""


def batch_of_one(values: object) -> Tensor:
    return torch.tensor(np.asarray(values, float)[None])


def is_usable(covariance: Array | None) -> bool:
    """Many ROS sources send all zeros, or something else that no covariance can be."""
    return covariance is not None and bool(np.isfinite(covariance).all() and np.linalg.eigvalsh(covariance)[0] > 0)


def observation_of(fix: Fix | None) -> Observation:
    pose, stated = fix.map_from_camera if fix else np.eye(4), fix is not None and is_usable(fix.covariance)
    covariance = fix.covariance if fix and stated else UNSTATED_FIX_COVARIANCE
    return Observation(*map(batch_of_one, (pose[:3, :3], pose[:3, 3], covariance, [stated], [fix is not None])))


def motion_between(earlier: Motion | None, later: Motion | None) -> Array | None:
    """None unless both belong to one epoch."""
    if earlier is None or later is None or earlier.epoch != later.epoch:
        return None
    return to_step(invert(earlier.epoch_from_camera) @ later.epoch_from_camera)


def step_of(motion: Array | None, covariance: Array | None) -> Step:
    present, stated = motion is not None, motion is not None and is_usable(covariance)
    motion = np.zeros(6) if motion is None else motion
    if covariance is None or not stated:
        covariance = np.diag(np.repeat(0.02 * np.linalg.norm(motion.reshape(2, 3), axis=1) + (5e-4, 1e-4), 3) ** 2)
    return Step(batch_of_one(motion), batch_of_one(covariance), batch_of_one([stated]), batch_of_one([present]))
