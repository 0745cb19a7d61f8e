"""Keyframes' poses from their images alone, up to scale, by COLMAP's global mapper."""

import signal
import tempfile
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import poselib
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial.transform import Rotation

from posefusion_ros.extras import import_extra
from posefusion_ros.geometry.pose import Array, Pose, invert, make_pose, separation, transform
from posefusion_ros.geometry.projection import unit
from posefusion_ros.mapping.exchange.colmap_cameras import pinhole_parameters
from posefusion_ros.mapping.keyframes import Keyframe
from posefusion_ros.mapping.matching import Matcher, Pair, nearby_views, off_plane, pairs_of, rays_of
from posefusion_ros.mapping.survey import Workspace
from posefusion_ros.threads import ahead

FOLLOWERS = (1, 2, 4, 7)
MAX_ERROR_PIXELS = 2.0
PARTNERS = 6
MIN_PARALLAX = 0.002
MIN_INLIERS = 20
MIN_RETRIEVED_INLIERS = 40
MAX_LOOP_TURN = np.radians(5)
"""By which a revisit may disagree with the rotations chained along the drive."""
MAX_LOOP_GAP = 0.005
WORDS = 2048


@dataclass(frozen=True)
class Reconstruction:
    views: Array
    """The keyframes that have a pose."""
    poses: Pose
    depth: float


def import_colmap() -> ModuleType:
    colmap = import_extra("pycolmap", "sfm")
    colmap.logging.minloglevel = 3
    if threading.current_thread() is threading.main_thread():
        # Its logging takes over this signal, and would print a stack trace instead of letting the command clean up.
        signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGTERM) or signal.SIG_DFL)
    return colmap


def reconstruct(keyframes: Sequence[Keyframe], runs: Array, matcher: Matcher, workspace: Workspace) -> Reconstruction | None:
    """Consecutive keyframes with the same number in `runs` follow each other in time.

    Aisles look alike, so likeness only joins what time leaves apart. Revisits are found from a first reconstruction's poses.
    """
    count, verify = len(keyframes), _Verifier(keyframes, matcher, workspace)
    following = [(view, view + step) for view in range(count) for step in FOLLOWERS if view + step < count]
    geometries = verify([pair for pair in following if runs[pair[0]] == runs[pair[1]]], MIN_INLIERS)
    # A turn on the spot passes on the heading but not the scale.
    moved = [pair for pair, found in geometries.items() if _parallax(matcher.ends(pair, found.inlier_matches)) > MIN_PARALLAX]
    links = np.array(moved, int).reshape(-1, 2)
    pieces, piece = connected_components(sparse.coo_matrix((np.ones(len(links)), links.T), (count, count)), directed=False)
    if pieces > 1:
        geometries |= verify(_alike_in_other_pieces(keyframes, runs, piece), MIN_RETRIEVED_INLIERS)
    found = _solve(keyframes, matcher, geometries, workspace)
    if not found:
        return None
    turns = {
        (int(found.views[one]), int(found.views[other])): invert(found.poses[other]) @ found.poses[one]
        for one, other in pairs_of(nearby_views(found.poses, found.depth, PARTNERS))
    }
    revisits = verify([pair for pair in turns if pair not in geometries], MIN_INLIERS)
    revisits = {
        pair: own for pair, own in revisits.items() if separation(_matrix(own.cam2_from_cam1), turns[pair])[1] < MAX_LOOP_TURN
    }
    misses = [np.median(off_plane(matcher.ends(pair, own.inlier_matches), invert(turns[pair]))) for pair, own in revisits.items()]
    # Solving is the dear part, and the map's own adjustment closes small gaps.
    if not misses or np.percentile(misses, 90) < MAX_LOOP_GAP:
        return found
    return _solve(keyframes, matcher, geometries | revisits, workspace)


def read_model(model: Any) -> Reconstruction:
    """Its `views` are COLMAP's image ids. The depth is 0 if it has no points."""
    views = np.array(sorted(model.reg_image_ids()), int)
    poses = np.array([invert(_matrix(model.image(view).cam_from_world())) for view in views]).reshape(-1, 4, 4)
    depths = []
    for index in range(0, len(views), len(views) // 100 + 1):
        points = [model.point3D(seen.point3D_id).xyz for seen in model.image(views[index]).get_observation_points2D()]
        if points:
            depths.append(np.median(transform(invert(poses[index]), np.array(points))[:, 2]))
    return Reconstruction(views, poses, float(np.median(depths)) if depths else 0.0)


class _Verifier:
    def __init__(self, keyframes: Sequence[Keyframe], matcher: Matcher, workspace: Workspace) -> None:
        self._keyframes, self._matcher, self._workspace, self._colmap = keyframes, matcher, workspace, import_colmap()

    def __call__(self, pairs: Sequence[Pair], min_inliers: int) -> dict[Pair, Any]:
        """The two-view geometry of each pair that has one."""
        colmap = self._colmap

        def verify(matched: tuple[Pair, Array]) -> Any:
            pair, matches = matched
            if len(matches) < min_inliers:
                return None
            pose, inliers = _relative_pose(self._matcher.ends(pair, matches), self._keyframes[pair[0]].camera.fx)
            if inliers.sum() < max(min_inliers, 0.4 * len(matches)):
                return None
            geometry = colmap.TwoViewGeometry()
            geometry.config, geometry.cam2_from_cam1 = colmap.TwoViewGeometryConfiguration.CALIBRATED, colmap.Rigid3d(pose[:3])
            geometry.inlier_matches = matches[inliers].astype(np.uint32)
            return geometry

        found = self._workspace.shown(ahead(verify, zip(pairs, self._matcher.match(pairs), strict=True)), "Matching", len(pairs))
        return {pair: geometry for pair, geometry in zip(pairs, found, strict=True) if geometry is not None}


def _relative_pose(ends: Array, focal: float) -> tuple[Pose, Array]:
    """`second_from_first`, and its inliers.

    A rack's front is nearly flat and fits two motions, degrees apart. Only a threshold near the noise tells them apart.
    """
    plane = {"model": "SIMPLE_PINHOLE", "width": 0, "height": 0, "params": [focal, 0, 0]}
    options = {"max_epipolar_error": 0.4, "min_iterations": 50, "max_iterations": 300}
    fit = poselib.estimate_relative_pose(*(ends * focal), plane, plane, options, {"max_iterations": 15})[0]
    pose = make_pose(fit.R, unit(fit.t))
    return pose, off_plane(ends, invert(pose)) * focal < MAX_ERROR_PIXELS


def _parallax(ends: Array) -> float:
    """The median angle between matched rays that no rotation explains."""
    rays, other_rays, _ = rays_of(ends, np.eye(4))
    return float(np.median(np.linalg.norm(rays - Rotation.align_vectors(rays, other_rays)[0].apply(other_rays), axis=1)))


def _alike_in_other_pieces(keyframes: Sequence[Keyframe], runs: Array, piece: Array) -> list[Pair]:
    """By a bag of words, whose words are a sample of the site's own descriptors."""
    pool = np.vstack([keyframe.features.descriptors[::8] for keyframe in keyframes[:: len(keyframes) // 200 + 1]])
    if not len(pool):
        return []
    words = pool[np.random.default_rng(0).permutation(len(pool))[:WORDS]]
    found = ahead(lambda keyframe: (keyframe.features.descriptors @ words.T).argmax(1), keyframes)
    bags = np.array([np.bincount(own, minlength=len(words)) > 0 for own in found], np.float32)
    bags *= np.log(len(bags) / bags.sum(0).clip(min=1))
    bags /= np.linalg.norm(bags, axis=1, keepdims=True) + 1e-9
    partners = []
    for view, bag in enumerate(bags):
        order = np.argsort(-(bags @ bag))
        following = (runs[order] == runs[view]) & (np.abs(order - view) <= 2 * FOLLOWERS[-1])
        partners.append(order[(piece[order] != piece[view]) & ~following][:PARTNERS])
    return pairs_of(partners)


def _solve(
    keyframes: Sequence[Keyframe], matcher: Matcher, geometries: Mapping[Pair, Any], workspace: Workspace
) -> Reconstruction | None:
    if not geometries:
        return None
    colmap = import_colmap()
    options = colmap.GlobalPipelineOptions(random_seed=0, decompose_relative_pose=False)
    # The map's own adjustment follows, so a rough solution on a share of the tracks will do.
    options.mapper.mergedict({"skip_retriangulation": True, "ba_num_iterations": 2, "track_required_tracks_per_view": 100})
    options.mapper.rotation_averaging.max_rotation_error_deg = np.degrees(MAX_LOOP_TURN)
    options.mapper.bundle_adjustment.mergedict({"refine_focal_length": False, "refine_extra_params": False})
    options.mapper.bundle_adjustment.ceres.solver_options.max_num_iterations = 20
    with tempfile.TemporaryDirectory(dir=workspace.folder) as folder:
        path = Path(folder) / "database.db"
        with colmap.Database.open(path) as database, colmap.DatabaseTransaction(database):
            for view, (keyframe, seen) in enumerate(zip(keyframes, matcher.seen, strict=True)):
                camera, pixels = _view(colmap, keyframe, seen)
                image = colmap.Image(name=str(view), camera_id=database.write_camera(camera), image_id=view + 1)
                database.write_image(image, use_image_id=True)
                database.write_keypoints(view + 1, pixels.astype(np.float32))
            for (one, other), geometry in geometries.items():
                database.write_two_view_geometry(one + 1, other + 1, geometry)
        for _ in workspace.shown([path], "Reconstructing", 1):
            models = colmap.global_mapping(path, folder, folder, options)
    if not models:
        return None
    largest = read_model(max(models.values(), key=lambda model: model.num_reg_images()))
    return Reconstruction(largest.views - 1, largest.poses, largest.depth) if largest.depth > 0 else None


def _view(colmap: ModuleType, keyframe: Keyframe, seen: Array) -> tuple[Any, Array]:
    own, parameters = keyframe.camera, pinhole_parameters(keyframe.camera)
    camera = colmap.Camera(model="PINHOLE", width=own.width, height=own.height, params=parameters, has_prior_focal_length=True)
    return camera, seen * parameters[:2] + parameters[2:]


def _matrix(rigid: Any) -> Pose:
    return make_pose(rigid.rotation.matrix(), rigid.translation)
