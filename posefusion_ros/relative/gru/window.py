"""Bundle adjustment over a short window of views, as one differentiable layer.

From one frame to the next a hall shows about a pixel of parallax, too little to tell sliding from turning. So each
track keeps where it was in a few earlier views. Its inverse depth is held along its ray in the present frame.

At these sizes an operation costs more to call than to run. So there are few of them, and the tracks are the last axis.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from posefusion_ros.networks.rotations import rotation_matrix


class Solution(NamedTuple):
    poses: Tensor
    depths: Tensor
    depth_information: Tensor
    squares: Tensor
    """(batch, views, tracks): squared residuals in standard deviations."""
    information: Tensor
    """Of all the views' shifts and turns."""


def adjust(
    rays: Tensor,
    seen: Tensor,
    precision: Tensor,
    tolerance: float,
    poses: Tensor,
    stiffness: Tensor,
    depths: Tensor,
    firmness: Tensor,
) -> Solution:
    """One Gauss-Newton step with the depths eliminated. `stiffness` and `firmness` hold the views and depths where they are.

    `rays` are (batch, 3, tracks), `seen` (batch, views, 2, tracks), and `poses` (batch, views, 3, 4) are `view_from_present`.
    `precision` is 0 where a view did not see a track. A track's weight fades once its squared error nears `tolerance`.
    """
    batch, count, tracks = precision.shape
    residuals, pose_jacobian, depth_jacobian = _linearized(rays, seen, poses, depths)

    # A track is judged by what is left after its own depth has done what it can.
    leverage, along = (depth_jacobian * depth_jacobian).sum(2), (depth_jacobian * residuals).sum(2)
    best = (precision * along).sum(1) / (firmness + (precision * leverage).sum(1))
    left = residuals.addcmul(depth_jacobian, best.view(batch, 1, 1, tracks), value=-1)
    squares = (precision * (left * left).sum(2)).addcmul((firmness * best * best)[:, None], precision.sign())
    weights = precision * (tolerance**2) / (squares + tolerance).square()

    information, depth_gradient = firmness + (weights * leverage).sum(1), (weights * along).sum(1, True)
    weighted = pose_jacobian * weights.view(batch, count, 1, 1, tracks)
    coupling = (weighted * depth_jacobian.unsqueeze(2)).sum(3).view(batch, -1, tracks)
    rows = weighted.view(-1, 6, 2 * tracks)
    own = rows.bmm(pose_jacobian.view_as(rows).mT).view(batch, count, 6, 1, 6)
    own = own.addcmul(stiffness.view(batch, 1, 1, 1, 6).add(own, alpha=1e-5), torch.eye(6, device=own.device)[:, None])
    blocks = (own * torch.eye(count, device=own.device).view(count, 1, count, 1)).view(batch, 6 * count, -1)
    gradient = rows.bmm(residuals.reshape(-1, 2 * tracks, 1)).view(batch, -1, 1)
    eliminated = coupling / information[:, None]
    schur = blocks.baddbmm(eliminated, coupling.mT, alpha=-1)
    change = torch.linalg.solve_ex(schur, gradient.baddbmm(eliminated, depth_gradient.mT, alpha=-1))[0]
    depths = depths.addcdiv(depth_gradient.baddbmm(change.mT, coupling, alpha=-1).squeeze(1), information)

    shifts, turns = change.view(-1, 6).chunk(2, 1)
    poses = rotation_matrix(turns).bmm(poses.flatten(0, 1) + torch.constant_pad_nd(shifts.unsqueeze(2), [3, 0])).view_as(poses)
    return Solution(poses, depths, information, squares, schur)


def _linearized(rays: Tensor, seen: Tensor, poses: Tensor, depths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The residuals, and how the projections move with a view's shift and turn (batch, views, 6, 2, tracks) and with depth."""
    depths = depths[:, None]
    moved = poses.flatten(1, 2).bmm(torch.cat([rays, depths], 1)).unflatten(1, [-1, 3])
    (sideways, ahead), (shift_sideways, shift_ahead) = moved.split(2, 2), poses.narrow(3, 3, 1).split(2, 2)
    ahead = ahead.clamp(min=0.2)
    plane, near = sideways / ahead, depths[:, None] / ahead
    axes, minus = torch.eye(2, device=rays.device).view(4, 1), -plane
    (x, y), (along_x, along_y) = plane.chunk(2, 2), axes.chunk(2)
    pose_jacobian = torch.cat([near * axes, near * minus, minus * y - along_y, along_x.addcmul(plane, x), -y, x], 2)
    return seen - plane, pose_jacobian.unflatten(2, [6, 2]), shift_sideways.addcmul(minus, shift_ahead) / ahead
