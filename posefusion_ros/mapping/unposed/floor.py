"""Which way is up in a map, and how far below the cameras its floor lies."""

import numpy as np
from scipy.spatial import cKDTree

from posefusion_ros.geometry.pose import Array, Pose, make_pose
from posefusion_ros.geometry.projection import unit
from posefusion_ros.mapping.site import Site

MIN_FLOOR_POINTS = 30
LAYER = 0.025
"""Half the floor's thickness in the point cloud, as a share of the camera's height."""


def up_direction(site: Site) -> Array:
    """The direction that the camera neither travels along nor tilts against, on the side of the image's top."""
    rotations = site.keyframes[:, :3, :3]
    mean, across = rotations.mean(0), rotations[:, :, 0]
    # A straight drive leaves a choice, which goes to the direction that keeps the image's rows level.
    level = 1e-3 * across.T @ across / len(across)
    up = np.linalg.eigh(np.cov(site.keyframes[:, :3, 3].T) / site.depth**2 + np.eye(3) - mean @ mean.T + level)[1][:, 0]
    return np.asarray(up if up @ mean[:, 1] < 0 else -up)


def level_frame(first: Pose, up: Array, height: float) -> Pose:
    """`map_from_level`: z is up, and the origin is `height` below the `first` view, which looks along x."""
    ahead = unit(np.cross(up, first[:3, 0]))
    return make_pose(np.column_stack([ahead, np.cross(up, ahead), up]), first[:3, 3] - height * up)


def distance_to_layer(site: Site, direction: Array) -> float | None:
    """From the cameras to the farthest dense, thin layer of points in that direction."""
    seen = site.seen
    counts = seen.getnnz(0)
    # Measured from the keyframes that saw each point, so that a slight bend of the map does no harm.
    offsets = site.points - seen.T @ site.keyframes[:, :3, 3] / counts.clip(min=1)[:, None]
    drops = offsets @ direction
    usable = (drops > 0.08 * np.linalg.norm(offsets, axis=1)) & (counts >= 3)
    levels = np.sort(np.log(drops[usable]))

    def around(level: Array | float) -> Array:
        return np.asarray(np.searchsorted(levels, level + LAYER) - np.searchsorted(levels, level - LAYER))

    density = around(levels)
    dense = (density >= max(MIN_FLOOR_POINTS, 0.3 * density.max(initial=0))) & (density > 2 * around(levels - 4 * LAYER))
    if not dense.any():
        return None
    level = levels[dense][-1]
    for _ in range(20):
        level = np.median(levels[np.abs(levels - level) < LAYER])
    # The lowest shelf is such a layer too. But only the floor lies under the route, and has nothing but strays beyond it.
    distance = float(np.exp(level))
    in_layer = site.points[usable & (np.abs(drops / distance - 1) < LAYER)]
    under_route = cKDTree(site.keyframes[:, :3, 3] + distance * direction).query(in_layer)[0] < 0.7 * distance
    return distance if under_route.sum() >= MIN_FLOOR_POINTS / 3 and (levels > level + 4 * LAYER).sum() < len(in_layer) else None
