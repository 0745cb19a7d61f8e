"""How far away a site's surfaces typically are. Every distance in mapping is a share of it, from desk to hall."""

import cv2
import numpy as np
from scipy.spatial import cKDTree

from posefusion_ros.drives.drive import Drive
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import Array, Pose, invert, make_pose
from posefusion_ros.geometry.trajectory import Trajectory
from posefusion_ros.mapping.keyframes import read_keyframes
from posefusion_ros.mapping.matching import agree_with_poses, match_descriptors, off_plane, rays_of, relative_pose
from posefusion_ros.mapping.site import view_coordinates
from posefusion_ros.mapping.spool import Spool
from posefusion_ros.vision.features import Features, extract_features

PLACES = 8
FRAME_OFFSETS = (0, 2, 8, 24)
MIN_PARALLAX, MIN_MATCHES = np.radians(1.5), 8
ROUGH_ANGLE = 0.003
"""By which matches typically miss what the references predict, if those are imperfect."""
NOMINAL_FOCAL = 250
"""Of the reduced images that are matched here."""


def measure_scene_depth(drive: Drive, route: Trajectory) -> float:
    """The median depth of matches between a few frames, at places spread along the distance driven."""
    driven = np.cumsum(np.linalg.norm(np.diff(route.poses[:, :3, 3], axis=0), axis=1))
    for stride in (1, 4):
        starts = np.searchsorted(driven, driven[-1] * (np.arange(PLACES) + 0.3) / PLACES)
        groups = (starts[:, None] + stride * np.array(FRAME_OFFSETS)).clip(max=len(route) - 1)
        if not drive.is_sequence:
            views = view_coordinates(route.poses, np.ptp(route.poses[:, :3, 3], axis=0).max() / 4 + 1e-9)
            groups = cKDTree(views).query(views[starts], [min(1 + stride * rank, len(route)) for rank in range(4)])[1]
        keyframes = read_keyframes(drive, route.stamps[np.unique(groups)], extract_quickly, Spool())
        read = {int(np.searchsorted(route.stamps, keyframe.stamp)): keyframe.features for keyframe in keyframes}
        places = [[index for index in group if index in read] for group in groups.tolist()]
        pairs = [(place[0], other) for place in places for other in place[1:]]
        matched = [(_ends(read[one], read[other]), invert(route.poses[one]) @ route.poses[other]) for one, other in pairs]
        matched = [(ends, motion) for ends, motion in matched if ends.shape[1] >= MIN_MATCHES]
        if matched and np.median([np.median(off_plane(*pair)) for pair in matched]) > ROUGH_ANGLE:
            # The references' error would pass for parallax, so only their distances are used.
            matched = [(ends, _as_seen(ends, motion)) for ends, motion in matched]
        medians = [np.median(found) for pair in matched if len(found := _depths(*pair)) >= MIN_MATCHES]
        if medians:
            return float(np.median(medians))
    raise PosefusionError(
        f"no point of {drive.path} can be triangulated; the camera must move, not only turn, "
        "and the reference poses must be its optical frame in the map frame"
    )


def extract_quickly(camera: Camera, image: Array) -> Features:
    if camera.width < 480:
        return extract_features(camera, image)
    half = camera.resized(camera.width // 2, camera.height // 2)
    return extract_features(half, cv2.resize(image, (half.width, half.height), interpolation=cv2.INTER_AREA))


def _ends(first: Features, second: Features) -> Array:
    matches = match_descriptors(first.descriptors, second.descriptors)
    return np.stack([first.seen[matches[:, 0]], second.seen[matches[:, 1]]])


def _as_seen(ends: Array, first_from_second: Pose) -> Pose:
    seen = invert(relative_pose(ends, NOMINAL_FOCAL)[0])
    return make_pose(seen[:3, :3], seen[:3, 3] * np.linalg.norm(first_from_second[:3, 3]))


def _depths(ends: Array, first_from_second: Pose) -> Array:
    """The distances of two views' matches from the first, or none if they have too little parallax."""
    rays, other_rays, baseline = rays_of(ends, first_from_second)
    normals = np.cross(rays, other_rays)
    sines = np.linalg.norm(normals, axis=1)
    ranges = np.einsum("ni,ni->n", np.cross(baseline, other_rays), normals) / np.maximum(sines**2, 1e-12)
    good = agree_with_poses(ends, first_from_second) & (ranges > 0)
    return ranges[good] if good.any() and np.median(sines[good]) >= MIN_PARALLAX else np.empty(0)
