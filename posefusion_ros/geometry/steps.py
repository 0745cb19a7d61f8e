"""Stacks of poses as stacks of steps, and back. A step is a translation and then a rotation vector."""

import numpy as np
from scipy.spatial.transform import Rotation

from posefusion_ros.geometry.pose import Array, Pose, invert, make_pose


def steps_of_poses(poses: Pose) -> Array:
    """Several times faster than SciPy, and exact except within a hair of half a turn."""
    skew = poses[..., [2, 0, 1], [1, 2, 0]] - poses[..., [1, 2, 0], [2, 0, 1]]
    size = np.linalg.norm(skew, axis=-1) + 1e-300
    angles = np.arctan2(size, np.trace(poses, 0, -2, -1) - 2)
    return np.concatenate([poses[..., :3, 3], skew * (angles / size)[..., None]], -1)


def steps_between(earlier: Pose, later: Pose) -> Array:
    return steps_of_poses(invert(earlier) @ later)


def poses_of_steps(steps: Array) -> Pose:
    return make_pose(Rotation.from_rotvec(steps[..., 3:]).as_matrix(), steps[..., :3])


def stepped(poses: Pose, steps: Array) -> Pose:
    return np.asarray(poses @ poses_of_steps(steps))
