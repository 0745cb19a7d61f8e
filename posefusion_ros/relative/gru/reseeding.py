"""A way out of bundle adjustment's false minima.

Sliding one way past a near scene looks much like turning while sliding the other way with near and far swapped, and no
small step leads from that to the truth. The epipolar constraint involves no depths, so it can try every direction.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from posefusion_ros.networks.rotations import rotation_matrix


class Seed(NamedTuple):
    better: Tensor
    """Whether this explains the view clearly better than the pose that it was given."""
    pose: Tensor
    depths: Tensor


def hemisphere(count: int) -> Tensor:
    index = torch.arange(count) + 0.5
    height, angle = index / count, 2.39996 * index
    radius = (1 - height**2).sqrt()
    return torch.stack([radius * angle.cos(), radius * angle.sin(), height], 1)


def reseed(rays: Tensor, seen: Tensor, weights: Tensor, pose: Tensor, directions: Tensor, typical: Tensor) -> Seed:
    """The best `view_from_present` (batch, 3, 4) for one view's sightings, and the inverse depths that go with it."""
    own = torch.nn.functional.normalize(pose[:, None, :, 3], dim=2)
    tried, rotation = torch.cat([own, directions.expand(len(pose), -1, -1)], 1), pose[..., :3]
    given, turns, costs = _epipolar_fit(rays @ rotation.mT, seen, weights, tried)
    batch, best = torch.arange(len(pose), device=pose.device), costs.argmin(1)
    direction, rotation = tried[batch, best], rotation_matrix(turns[batch, best]) @ rotation
    _, turns, costs = _epipolar_fit(rays @ rotation.mT, seen, weights, direction[:, None])
    rotation = rotation_matrix(turns[:, 0]) @ rotation

    levers = torch.linalg.cross(seen, direction[:, None])
    leverage = (levers * levers).sum(2)
    depths = (torch.linalg.cross(rays @ rotation.mT, seen) * levers).sum(2) / (leverage + 1e-4)
    votes = (weights * leverage * depths**2).clamp(max=9)
    in_front = (votes * depths.sign()).sum(1, True) / (votes.sum(1, True) + 20)
    size = in_front.sign() * (votes * depths.abs()).sum(1, True) / (votes.sum(1, True) + 1e-9) / typical + 1e-12
    # Noise makes up much of either cost, and a reversed solution loses by the least.
    margin = torch.where((direction * own[:, 0]).sum(1) * in_front[:, 0] < 0, 0.9, 0.6)
    better = (costs[:, 0] + 5 < margin * given) & (in_front[:, 0].abs() > 0.7) & ((weights > 0).sum(1) >= 25)
    return Seed(
        better, torch.cat([rotation, (direction * size)[..., None]], 2), (depths / size).clamp(0.1 * typical, 5 * typical)
    )


def _epipolar_fit(rays: Tensor, seen: Tensor, weights: Tensor, directions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The first direction's cost as it is. Then, for each direction, the small turn that lowers it most, and that cost."""
    # All is linear in the direction, so it is worked out for the three axes alone.
    eye = torch.eye(3, device=rays.device)
    normals = torch.linalg.cross(eye[None, :, None], seen[:, None])
    terms = [torch.linalg.cross(rays[:, None], normals), (normals * rays[:, None]).sum(3, True), normals[..., :2]]
    rows, gradients = directions.bmm(torch.cat(terms, 3).mT.flatten(2)).unflatten(2, [6, -1]).split(4, 2)
    precision = weights[:, None] / ((gradients * gradients).sum(2) + 1e-3)
    moments = (rows * precision[:, :, None]) @ rows.mT
    turns = -torch.linalg.solve_ex(moments[..., :3, :3] + 10 * eye, moments[..., :3, 3:])[0]
    residuals = rows[:, :, 3] + (rows[:, :, :3] * turns).sum(2)
    return _cost(precision[:, 0] * rows[:, 0, 3] ** 2), turns[..., 0], _cost(precision * residuals**2)


def _cost(squares: Tensor) -> Tensor:
    return 4 * (1 + squares / 4).log().sum(-1)
