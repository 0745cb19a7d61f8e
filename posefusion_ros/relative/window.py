"""Bundle adjustment over a short window of views, as one differentiable layer.

From one frame to the next a hall shows about a pixel of parallax, too little to tell sliding from turning. So each
track keeps where it was in a few earlier views. Its inverse depth is held along its ray in the present frame.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from posefusion_ros.networks.rotations import rotation_matrix


class Views(NamedTuple):
    """Each view's `view_from_present`: (batch, views, 3, 3) and (batch, views, 3)."""

    rotations: Tensor
    shifts: Tensor


class Solution(NamedTuple):
    views: Views
    depths: Tensor
    depth_information: Tensor
    squares: Tensor
    """(batch, views, tracks): squared errors in standard deviations."""
    covariance: Tensor


def adjust(
    rays: Tensor,
    seen: Tensor,
    precision: Tensor,
    tolerance: float,
    views: Views,
    stiffness: Tensor,
    depths: Tensor,
    firmness: Tensor,
) -> Solution:
    """One Gauss-Newton step with the depths eliminated. `stiffness` and `firmness` hold the views and depths where they are.

    `precision` is 0 where a view did not see a track. A track's weight fades once its squared error nears `tolerance`.
    """
    batch, count = views.shifts.shape[0], views.shifts.shape[1]
    moved = rays[:, None] @ views.rotations.mT + depths[:, None, :, None] * views.shifts[:, :, None]
    inverse = 1 / moved[..., 2].clamp(min=0.2)
    plane = moved[..., :2] * inverse[..., None]
    x, y, near = plane[..., 0], plane[..., 1], depths[:, None] * inverse
    zero, both = torch.zeros_like(x), x * y
    by_step = torch.stack([-near, zero, x * near, both, -1 - x * x, y, zero, -near, y * near, 1 + y * y, -both, -x], 3)
    by_step = by_step.unflatten(3, [2, 6])
    by_depth = (views.shifts[:, :, None, :2] - plane * views.shifts[:, :, None, 2:]) * inverse[..., None]
    errors = seen - plane

    # A track is judged by what is left after its own depth has done what it can.
    leverage, along = _dot(by_depth, by_depth), _dot(by_depth, errors)
    best = (precision * along).sum(1) / (firmness + (precision * leverage).sum(1))
    left = errors - by_depth * best[:, None, :, None]
    squares = precision * _dot(left, left) + (firmness * best * best)[:, None] * (precision > 0)
    weights = precision / (1 + squares / tolerance) ** 2

    information, depth_pull = firmness + (weights * leverage).sum(1), (weights * along).sum(1)
    weighted = by_step * weights[..., None, None]
    coupling = weighted[..., 0, :] * by_depth[..., :1] + weighted[..., 1, :] * by_depth[..., 1:]
    coupling, rows = coupling.mT.flatten(1, 2), weighted.flatten(2, 3).mT
    own = rows @ by_step.flatten(2, 3)
    own = own + torch.diag_embed(stiffness + 1e-5 * own.diagonal(0, 2, 3))
    blocks = torch.diag_embed(own.permute(0, 2, 3, 1)).permute(0, 3, 1, 4, 2).reshape(batch, 6 * count, 6 * count)
    eliminated = coupling / information[:, None]
    covariance = torch.linalg.inv_ex(blocks - eliminated @ coupling.mT)[0]
    change = covariance @ ((rows @ errors.flatten(2)[..., None]).flatten(1, 2) - eliminated @ depth_pull[..., None])
    depths = depths + (depth_pull - (change.mT @ coupling)[:, 0]) / information

    change = change.view(batch, count, 6)
    turn = rotation_matrix(-change[..., 3:].flatten(0, 1)).view(batch, count, 3, 3)
    views = Views(turn @ views.rotations, (turn @ (views.shifts - change[..., :3])[..., None])[..., 0])
    return Solution(views, depths, information, squares, covariance[:, :6, :6])


def _dot(first: Tensor, second: Tensor) -> Tensor:
    product = first * second
    return product[..., 0] + product[..., 1]
