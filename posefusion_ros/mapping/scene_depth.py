"""How far away a site's surfaces typically are. Every distance in mapping is a share of it, from desk to hall."""

import numpy as np

from posefusion_ros.drives.drive import Drive
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.pose import Array
from posefusion_ros.geometry.trajectory import Trajectory
from posefusion_ros.mapping.keyframes import Keyframe, read_keyframes
from posefusion_ros.mapping.matching import match_pair, rays_of

PLACES = 8
FRAME_OFFSETS = (0, 2, 8, 24)
MIN_PARALLAX = np.radians(1.5)


def measure_scene_depth(drive: Drive, route: Trajectory) -> float:
    """The median depth of matches between a few frames, at places spread along the distance driven."""
    driven = np.cumsum(np.linalg.norm(np.diff(route.poses[:, :3, 3], axis=0), axis=1))
    for stride in (1, 4):
        starts = np.searchsorted(driven, driven[-1] * (np.arange(PLACES) + 0.3) / PLACES)
        groups = (starts[:, None] + stride * np.array(FRAME_OFFSETS)).clip(max=len(route) - 1)
        needed = np.unique(groups)
        read = {key.stamp: key for key in read_keyframes(drive, Trajectory(route.stamps[needed], route.poses[needed]))}
        places = [[read[stamp] for stamp in route.stamps[group].tolist() if stamp in read] for group in groups]
        depths = [_depths(place[0], other) for place in places for other in place[1:]]
        medians = [np.median(found) for found in depths if len(found) >= 8]
        if medians:
            return float(np.median(medians))
    raise PosefusionError(
        f"no point of {drive.path} can be triangulated; the camera must move, not only turn, "
        "and the reference poses must be its optical frame in the map frame"
    )


def _depths(first: Keyframe, second: Keyframe) -> Array:
    rays, other_rays, baseline = rays_of(first, second, match_pair(first, second))
    normals = np.cross(rays, other_rays)
    sines = np.linalg.norm(normals, axis=1)
    ranges = np.einsum("ni,ni->n", np.cross(baseline, other_rays), normals) / np.maximum(sines**2, 1e-12)
    if not len(sines) or np.median(sines) < MIN_PARALLAX:
        return np.empty(0)
    return np.asarray(ranges[ranges > 0])
