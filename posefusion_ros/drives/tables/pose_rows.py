"""Poses as files and messages hold them: x, y, z, then the quaternion's x, y, z, w."""

import numpy as np

from posefusion_ros.geometry.pose import Array, from_quaternion, to_quaternion
from posefusion_ros.geometry.trajectory import Trajectory


def are_poses(rows: Array) -> Array:
    """Which rows are finite, with a quaternion of unit length but for rounding."""
    return np.asarray((abs(rows) < 1e12).all(axis=-1) & (abs(np.hypot.reduce(rows[..., 3:], axis=-1) - 1) < 0.05))


def rows_of_matrices(matrices: Array) -> Array:
    """Of 3x4 or 4x4 matrices. One that is not finite gives NaN, and one with no rotation in it a quaternion that is too long."""
    finite = np.asarray(np.isfinite(matrices).all(axis=(1, 2)))
    rotations = np.where(finite[:, None, None], matrices[:, :3, :3], 0).clip(-2, 2)
    rigid = (abs(rotations @ rotations.swapaxes(1, 2) - np.eye(3)).max(axis=(1, 2)) < 0.05) & (np.linalg.det(rotations) > 0)
    rows = np.hstack([matrices[:, :3, 3], np.ones((len(matrices), 4))])
    if rigid.any():
        rows[rigid, 3:] = to_quaternion(rotations[rigid])
    rows[~finite] = np.nan
    return rows


def trajectory_of(stamps: Array, rows: Array) -> Trajectory:
    """Of the rows that are poses, in any order; of a repeated stamp the first counts."""
    valid = are_poses(rows)
    if not valid.any():
        return Trajectory.of([])
    rising, first = np.unique(stamps[valid], return_index=True)
    rows = rows[valid][first]
    return Trajectory(rising, from_quaternion(rows[:, :3], rows[:, 3:]))
