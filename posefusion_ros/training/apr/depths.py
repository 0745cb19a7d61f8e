"""How far away each part of each training image is: the map's points, spread over a coarse grid."""

import numpy as np
import torch
from torch import Tensor

from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import Array, Pose, invert, transform
from posefusion_ros.mapping.places import Places
from posefusion_ros.mapping.site import Site

GRID = (18, 24)
KEYFRAMES = 3
"""Only the points that the nearest ones saw count, as others may be hidden."""


def inverse_depths(site: Site, camera: Camera, poses: Pose) -> Tensor:
    """(frames, 1, rows, columns). A cell with no point takes after those near it."""
    places, points, seen = Places(site), site.points, site.seen
    cells = np.indices(GRID).reshape(2, -1).T
    spreading = torch.from_numpy((np.square(cells[:, None] - cells).sum(2) + 0.7) ** -2.5).float()

    def tallies(pose: Pose) -> Array:
        local = transform(invert(pose), points[places.seen_near(pose, seen, KEYFRAMES)[0]])
        local = local[local[:, 2] > 0.02 * site.depth]
        columns, rows = np.floor((camera.project(local) + 0.5) / (camera.width, camera.height) * GRID[::-1]).astype(int).T
        inside = (rows >= 0) & (rows < GRID[0]) & (columns >= 0) & (columns < GRID[1])
        index = (rows * GRID[1] + columns)[inside]
        counts, sums = (np.bincount(index, weights, len(cells)) for weights in (None, 1 / local[inside, 2]))
        return np.array([sums, counts], np.float32) / np.maximum(counts, 1, dtype=np.float32)

    def spread(some: Pose) -> Tensor:
        sums, weights = (torch.from_numpy(np.array([tallies(pose) for pose in some])) @ spreading).unbind(1)
        return (sums / weights).nan_to_num(1 / site.depth).view(-1, 1, *GRID)

    return torch.cat([spread(some) for some in np.array_split(poses, len(poses) // 1000 + 1)])
