"""The earlier views that the RPR network adjusts together with the present one."""

from typing import NamedTuple

import torch
from torch import Tensor

from posefusion_ros.relative.gru.reseeding import reseed


class Kept(NamedTuple):
    sightings: Tensor
    """(batch, views, tracks, 3): each track's ray in each view, or zeros where that view did not see it."""
    poses: Tensor
    """(batch, views, 3, 4): `view_from_present`."""
    ages: Tensor


def renew(
    kept: Kept, rays: Tensor, depths: Tensor, weights: Tensor, typical: Tensor, directions: Tensor, spacing: float = 0.3
) -> tuple[Kept, Tensor]:
    """Every `spacing` seconds, check the solution and let the present view replace the oldest.

    `depths` (batch, tracks, 2) are the inverse depths and their information. They come back new if the solution was false.
    """
    sightings, poses, ages = kept
    due = (ages == ages.amax(1, True)) & (ages.amin(1, True) >= spacing)
    rows = due.any(1).nonzero()[:, 0]
    if len(rows) == 0:
        return kept, depths
    view = (sightings[rows, :, :, 2].sum(2) * ages[rows].sqrt()).argmax(1)
    seed = reseed(rays[rows], sightings[rows, view], weights[rows, view], poses[rows, view], directions, typical[rows])
    rows, view = rows[seed.better], view[seed.better]
    witnessed, sightings, poses, depths = sightings[rows, view], sightings.clone(), poses.clone(), depths.clone()
    # Only that view agrees with the new depths, so the others, and the depths of tracks that it did not see, are let go.
    depths[rows] = torch.stack([seed.depths[seed.better], 50 * witnessed[..., 2] / typical[rows] ** 2], 2)
    sightings[rows] = 0.0
    sightings[rows, view], poses[rows, view] = witnessed, seed.pose[seed.better]
    due[rows] = sightings[rows, :, :, 2].sum(2).argmin(1)[:, None] == torch.arange(ages.shape[1], device=ages.device)
    sightings = torch.where(due[..., None, None], rays[:, None], sightings)
    return Kept(sightings, torch.where(due[..., None, None], torch.eye(3, 4, device=ages.device), poses), ages * ~due), depths
