"""Batched, differentiable rotations."""

import torch
from torch import Tensor


def cross_matrix(vectors: Tensor) -> Tensor:
    return torch.linalg.cross(torch.eye(3, dtype=vectors.dtype, device=vectors.device)[None], vectors[:, None])


def rotation_matrix(vectors: Tensor) -> Tensor:
    angles = ((vectors * vectors).sum(1) + 1e-12).sqrt()[:, None, None]
    cross, half_sine = cross_matrix(vectors) / angles, (angles / 2).sin()
    return torch.eye(3, dtype=vectors.dtype, device=vectors.device) + angles.sin() * cross + 2 * half_sine**2 * cross @ cross


def rotation_vector(matrices: Tensor) -> Tensor:
    """Exact except within a hair of half a turn."""
    skew = matrices - matrices.mT
    sines = torch.stack([skew[:, 2, 1], skew[:, 0, 2], skew[:, 1, 0]], 1)
    size = length(sines)
    return sines * (torch.atan2(size, matrices.diagonal(0, 1, 2).sum(1) - 1) / size)[:, None]


def length(vectors: Tensor) -> Tensor:
    """A norm whose gradient is finite at zero."""
    return ((vectors * vectors).sum(-1) + 1e-16).sqrt()
