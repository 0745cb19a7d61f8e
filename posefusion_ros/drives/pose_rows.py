"""Poses as files and messages hold them: x, y, z, then the quaternion's x, y, z, w."""

import numpy as np

from posefusion_ros.geometry.pose import Array, from_quaternion
from posefusion_ros.geometry.trajectory import Trajectory


def are_poses(rows: Array) -> Array:
    """Which rows are finite, with a quaternion of unit length but for rounding."""
    return np.asarray((abs(rows) < 1e12).all(axis=-1) & (abs(np.hypot.reduce(rows[..., 3:], axis=-1) - 1) < 0.05))


def trajectory_of(stamps: Array, rows: Array) -> Trajectory:
    """Of the rows that are poses, in any order; of a repeated stamp the first counts."""
    valid = are_poses(rows)
    if not valid.any():
        return Trajectory.of([])
    rising, first = np.unique(stamps[valid], return_index=True)
    rows = rows[valid][first]
    return Trajectory(rising, from_quaternion(rows[:, :3], rows[:, 3:]))
