"""Rigid transforms as 4x4 matrices, named `a_from_b` so that products read left to right."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.transform import Rotation

Array = NDArray[Any]
Pose = Array
"""One 4x4 matrix or, where a function takes `poses`, any stack of them."""
BODY_FROM_OPTICAL = np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
"""REP 103: a body has x forward and z up; an optical frame has z forward and y down."""
_SKEW_PART = np.cross(np.eye(3), np.eye(3)[:, None]).reshape(3, 9).T / 2
_HALF_TRACE = np.eye(3).ravel() / 2


def make_pose(rotation: ArrayLike, translation: ArrayLike) -> Pose:
    poses = np.zeros((*np.shape(translation)[:-1], 4, 4))
    poses[..., :3, :3], poses[..., :3, 3], poses[..., 3, 3] = rotation, translation, 1
    return poses


def from_quaternion(translation: ArrayLike, xyzw: ArrayLike) -> Pose:
    return make_pose(Rotation.from_quat(xyzw).as_matrix(), translation)


def to_quaternion(poses: Pose) -> Array:
    """Rotations as x, y, z, w."""
    return np.asarray(Rotation.from_matrix(poses[..., :3, :3]).as_quat())


def invert(poses: Pose) -> Pose:
    rotations = np.swapaxes(poses[..., :3, :3], -1, -2)
    return make_pose(rotations, -(rotations @ poses[..., :3, 3:])[..., 0])


def transform(a_from_b: Pose, points: Array) -> Array:
    return np.asarray(points @ a_from_b[:3, :3].T + a_from_b[:3, 3])


def so3_exp(rotation_vectors: Array) -> Array:
    """Rotation matrices. For a single one, SciPy takes ten times as long as OpenCV, which counts at several calls a frame."""
    if rotation_vectors.ndim == 1:
        return np.asarray(cv2.Rodrigues(rotation_vectors)[0])
    return np.asarray(Rotation.from_rotvec(rotation_vectors.reshape(-1, 3)).as_matrix()).reshape(*rotation_vectors.shape, 3)


def so3_log(rotations: Array) -> Array:
    """Rotation vectors. SciPy is several times slower, so it gets only turns near 180°, where the skew part vanishes."""
    flat = rotations.reshape(*rotations.shape[:-2], 9)
    sines, cosines = flat @ _SKEW_PART, flat @ _HALF_TRACE - 0.5
    sizes = np.hypot.reduce(sines, -1) + 1e-300
    if ((sizes < 1e-4) & (cosines < 0)).any():
        return np.asarray(Rotation.from_matrix(rotations.reshape(-1, 3, 3)).as_rotvec()).reshape(sines.shape)
    return np.asarray(sines * (np.arctan2(sizes, cosines) / sizes)[..., None])


def from_step(steps: Array) -> Pose:
    """The poses of 6-vectors: a translation, then a rotation vector."""
    return make_pose(so3_exp(steps[..., 3:]), steps[..., :3])


def to_step(poses: Pose) -> Array:
    return np.concatenate([poses[..., :3, 3], so3_log(poses[..., :3, :3])], -1)


def separation(poses: Pose, others: Pose) -> tuple[Array, Array]:
    """Metres and radians between poses."""
    chord = np.linalg.norm(poses[..., :3, :3] - others[..., :3, :3], axis=(-2, -1))
    return np.linalg.norm(poses[..., :3, 3] - others[..., :3, 3], axis=-1), 2 * np.arcsin(np.minimum(chord / 8**0.5, 1))


def sizes(step: Array) -> Array:
    """A step's metres and radians."""
    return np.asarray(np.linalg.norm(step.reshape(2, 3), axis=1))


def deviations(covariance: Array) -> Array:
    """A pose covariance as metres and radians: the root of the summed variances of each."""
    return np.asarray(np.sqrt(np.diag(covariance)[:6].reshape(2, 3).sum(1)))


def isotropic(deviations: Array) -> Array:
    """The pose covariance that has these metres and radians, alike in every direction."""
    return np.diag(deviations.repeat(3) ** 2 / 3)


def rotate_covariance(rotation: Array, covariance: Array) -> Array:
    """A 6x6 pose covariance along other axes, such as the map's for a ROS message."""
    both = np.kron(np.eye(2), rotation)
    return np.asarray(both @ covariance @ both.T)
