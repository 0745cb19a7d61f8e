"""Batched, differentiable rotations."""

import torch
from torch import Tensor


def cross_matrix(vectors: Tensor) -> Tensor:
    return torch.linalg.cross(torch.eye(3, dtype=vectors.dtype, device=vectors.device)[None], vectors[:, None])


def rotation_matrix(vectors: Tensor) -> Tensor:
    angles = ((vectors * vectors).sum(1) + 1e-12).sqrt()[:, None, None]
    cross, half_sine = cross_matrix(vectors) / angles, (angles / 2).sin()
    return torch.eye(3, dtype=vectors.dtype, device=vectors.device) + angles.sin() * cross + 2 * half_sine**2 * cross @ cross


def small_rotation_vector(matrices: Tensor) -> Tensor:
    """The axis times the sine of the angle, which is the rotation vector to within 0.5% up to ten degrees."""
    skew = (matrices - matrices.mT) / 2
    return torch.stack([skew[:, 2, 1], skew[:, 0, 2], skew[:, 1, 0]], 1)


def length(vectors: Tensor) -> Tensor:
    """A norm whose gradient is finite at zero."""
    return ((vectors * vectors).sum(-1) + 1e-16).sqrt()
