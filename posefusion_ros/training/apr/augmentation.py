"""New views from old ones, made for a whole batch on the training device."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from posefusion_ros.absolute.apr.anchored import cell_rays
from posefusion_ros.geometry.camera import Camera
from posefusion_ros.networks.rotations import rotation_matrix

TURN_SHARES = (0.7, 0.7, 1.0)
"""Of the largest turn. Panning and tilting push much of the picture out of view; rolling does not."""
SHIFT_SHARES = (1.0, 0.3, 1.0)
DEPTH_ROUNDS = 2
LIGHT_CHANGE, COVERED_SHARE = 0.3, 0.075


class Moves(NamedTuple):
    """Of each camera, `old_from_new`."""

    shifts: Tensor
    turns: Tensor


def random_moves(inverse_depths: Tensor, max_turn: float, max_shift: float) -> Moves:
    """`max_shift` is a share of the distance to the scene."""
    shifts = max_shift * _uniform(inverse_depths, 3) * inverse_depths.new_tensor(SHIFT_SHARES)
    turns = rotation_matrix(max_turn * _uniform(shifts, 1) * _uniform(shifts, 3) * shifts.new_tensor(TURN_SHARES))
    # A camera that steps aside turns back to what it saw, which keeps the picture full.
    turns = rotation_matrix(torch.linalg.cross(shifts, shifts.new_tensor([[0, 0, 1]]))) @ turns
    return Moves(shifts / inverse_depths.mean((2, 3)), turns)


def _look_back(camera: Camera, inverse_depths: Tensor, moves: Moves, grid: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """For each cell of the new views: its place in the old image, from -1 to 1, and its point in the old camera's frame."""
    rays = cell_rays(camera, grid).to(inverse_depths) @ moves.turns.mT[:, None]
    rays, shifts = rays / rays[..., 2:].clamp(min=0.05), moves.shifts[:, None, None]
    scale = rays.new_tensor([2 * camera.fx / camera.width, 2 * camera.fy / camera.height])
    centre = rays.new_tensor([(2 * camera.cx + 1) / camera.width - 1, (2 * camera.cy + 1) / camera.height - 1])
    # The place depends on the depth, which is read at the place.
    nearness = inverse_depths.mean((2, 3), keepdim=True)
    for _ in range(DEPTH_ROUNDS + 1):
        old_rays = rays + (shifts - shifts[..., 2:] * rays) * nearness
        places = old_rays[..., :2] * scale + centre
        nearness = functional.grid_sample(inverse_depths, places, padding_mode="border", align_corners=False).movedim(1, 3)
    return places, old_rays / nearness


def cell_points(camera: Camera, inverse_depths: Tensor, moves: Moves, grid: tuple[int, int]) -> Tensor:
    """What each cell of the new views shows, in the old camera's frame; NaN where that camera did not see it."""
    places, points = _look_back(camera, inverse_depths, moves, grid)
    return torch.where(places.abs().amax(3, keepdim=True) < 1, points, torch.nan).flatten(1, 2)


def moved(images: Tensor, camera: Camera, inverse_depths: Tensor, moves: Moves) -> Tensor:
    """The new views. The depths are smooth, so it is enough to trace every fourth pixel."""
    height, width = images.shape[2:]
    places = _look_back(camera, inverse_depths, moves, (height // 4, width // 4))[0]
    places = functional.interpolate(places.movedim(3, 1), (height, width), mode="bilinear").movedim(1, 3)
    return functional.grid_sample(images, places, padding_mode="reflection", align_corners=False)


def relit(images: Tensor) -> Tensor:
    """In another light, and with a part covered."""
    size = images.shape[2:]
    light = functional.interpolate(1 + LIGHT_CHANGE * _uniform(images, 1, 3, 3), size, mode="bilinear")
    covered = functional.interpolate((_uniform(images, 1, 3, 4) > 1 - 2 * COVERED_SHARE).float(), size) > 0
    return torch.where(covered, 80 + 80 * _uniform(images, 1, 1, 1), images * light)


def _uniform(batch: Tensor, *shape: int) -> Tensor:
    return 2 * torch.rand(len(batch), *shape, device=batch.device) - 1
