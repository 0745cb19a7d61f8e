"""Projection onto the plane z = 1, with the derivatives that every solver here shares."""

import numpy as np

from posefusion_ros.geometry.pose import Array

NEAREST_DEPTH = 1e-3


def project(points: Array) -> tuple[Array, Array]:
    """Image-plane positions (N, 2) of points in the camera's frame, and their derivatives (N, 2, 6).

    The derivatives are by a step of the camera along its own axes: translation, then rotation.
    Those by the point itself are minus the first three.
    """
    inverse_depth = 1 / np.maximum(points[:, 2], NEAREST_DEPTH)
    plane = points[:, :2] * inverse_depth[:, None]
    x, y = plane.T
    by_step = np.zeros((len(points), 2, 6))
    by_step[:, 0, 0] = by_step[:, 1, 1] = -inverse_depth
    by_step[:, :, 2] = plane * inverse_depth[:, None]
    by_step[:, 0, 3], by_step[:, 0, 4], by_step[:, 0, 5] = x * y, -1 - x * x, y
    by_step[:, 1, 3], by_step[:, 1, 4], by_step[:, 1, 5] = 1 + y * y, -x * y, -x
    return plane, by_step


def whitening(covariances: Array) -> Array:
    """For 2x2 covariances, the matrices that turn errors into standard deviations. LAPACK is slow at this size."""
    first = np.sqrt(covariances[:, 0, 0])
    slope = covariances[:, 0, 1] / covariances[:, 0, 0]
    second = np.sqrt(np.maximum(covariances[:, 1, 1] - slope * covariances[:, 0, 1], 1e-30))
    result = np.zeros(covariances.shape)
    result[:, 0, 0], result[:, 1, 0], result[:, 1, 1] = 1 / first, -slope / second, 1 / second
    return result


def unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.sqrt(np.einsum("...i,...i", vectors, vectors) + 1e-20)[..., None])
