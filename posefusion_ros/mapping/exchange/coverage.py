"""How many patches a camera could recognize, by place and heading."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from posefusion_ros.geometry.pose import Array, make_pose
from posefusion_ros.mapping.places import Places
from posefusion_ros.mapping.site import Site
from posefusion_ros.vision.patches import place, recognizable, scale_of, view_angles

HEADINGS = np.arange(0, 360, 45)
MAX_CELLS = 300
NEARBY_KEYFRAMES = 24
WEAK = 60
"""Patches. Some are always hidden, blurred or changed, and a pose needs about 25."""


@dataclass(frozen=True)
class Coverage:
    map_from_level: Array
    cell: float
    places: Array
    """(N, 2), in the level frame: the centres of the cells that the survey passed through."""
    counts: Array
    """Places by HEADINGS, which run from the level frame's x towards its y."""


def measure_coverage(site: Site) -> Coverage:
    """For the nearest keyframe's camera, height and tilt. What would hide a patch is not known."""
    places = Places(site)
    level, cell = places.map_from_level, 0.15 * site.depth
    positions, ahead = site.keyframes[:, :3, 3] @ level, site.keyframes[:, :3, 2] @ level
    while len(cells := np.unique((positions[:, :2] / cell).round(), axis=0)) > MAX_CELLS:
        cell *= 1.25
    counts = np.zeros((len(cells), len(HEADINGS)), int)
    # At a keyframe's position, because a cell's centre may be inside a rack.
    for row, view in enumerate(cKDTree(positions[:, :2]).query(cells * cell)[1]):
        camera, keyframe = site.camera(view), site.keyframes[view]
        turns = np.radians(HEADINGS) - np.arctan2(ahead[view, 1], ahead[view, 0])
        for column, turn in enumerate(Rotation.from_rotvec(turns[:, None] * level[:, 2]).as_matrix()):
            pose = make_pose(turn @ keyframe[:3, :3], keyframe[:3, 3])
            patches = site.patches[places.seen_near(pose, site.patches_seen, NEARBY_KEYFRAMES)[0]]
            pixels, warps = place(camera, pose, patches.points, patches.axes)
            angles = view_angles(pose, patches.points, patches.spreads)
            counts[row, column] = recognizable(camera, pixels, scale_of(warps), angles).sum()
    return Coverage(level, cell, cells * cell, counts)
