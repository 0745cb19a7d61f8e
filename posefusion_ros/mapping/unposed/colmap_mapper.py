"""Keyframes' rough poses from their links, up to scale, by COLMAP's global mapper."""

import errno
import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from posefusion_ros.extras import import_extra
from posefusion_ros.geometry.pose import Array, Pose, invert, make_pose, transform
from posefusion_ros.mapping.exchange.colmap_cameras import pinhole_parameters
from posefusion_ros.mapping.keyframes import Keyframe
from posefusion_ros.mapping.matching import Pair
from posefusion_ros.mapping.survey import Workspace
from posefusion_ros.mapping.unposed.links import MAX_TURN_ERROR, Link

BYTES_PER_KEYFRAME = 200_000
"""In COLMAP's database, its log and the model, with room to spare."""


@dataclass(frozen=True)
class Reconstruction:
    views: Array
    """The keyframes that have a pose."""
    poses: Pose
    depth: float
    lengths: Array | None = None
    """The measured metres from each view to the next, or NaN."""


def import_colmap() -> ModuleType:
    colmap = import_extra("pycolmap", "sfm")
    colmap.logging.minloglevel = 3
    if threading.current_thread() is threading.main_thread():
        # Its logging takes over this signal, and would print a stack trace instead of letting the command clean up.
        signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGTERM) or signal.SIG_DFL)
    return colmap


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


def solve(keyframes: Sequence[Keyframe], links: Mapping[Pair, Link], workspace: Workspace) -> Reconstruction | None:
    """The largest part that joins up."""
    if not links:
        return None
    colmap = import_colmap()
    options = colmap.GlobalPipelineOptions(random_seed=0, decompose_relative_pose=False)
    # The map's own adjustment follows, so a rough solution on a share of the tracks will do.
    options.mapper.mergedict({"skip_retriangulation": True, "ba_num_iterations": 2, "track_required_tracks_per_view": 100})
    options.mapper.rotation_averaging.max_rotation_error_deg = np.degrees(MAX_TURN_ERROR)
    options.mapper.bundle_adjustment.mergedict({"refine_focal_length": False, "refine_extra_params": False})
    options.mapper.bundle_adjustment.ceres.solver_options.max_num_iterations = 20
    with tempfile.TemporaryDirectory(dir=workspace.folder) as folder:
        _require_room(folder, len(keyframes))
        path = Path(folder) / "database.db"
        with colmap.Database.open(path) as database, colmap.DatabaseTransaction(database):
            for view, keyframe in enumerate(keyframes):
                camera, pixels = _view(colmap, keyframe)
                image = colmap.Image(name=str(view), camera_id=database.write_camera(camera), image_id=view + 1)
                database.write_image(image, use_image_id=True)
                database.write_keypoints(view + 1, pixels.astype(np.float32))
            for (one, other), link in links.items():
                geometry = colmap.TwoViewGeometry(inlier_matches=link.matches.astype(np.uint32))
                geometry.config = colmap.TwoViewGeometryConfiguration.CALIBRATED
                geometry.cam2_from_cam1 = colmap.Rigid3d(link.second_from_first[:3])
                database.write_two_view_geometry(one + 1, other + 1, geometry)
        for _ in workspace.shown([path], "Reconstructing", 1):
            models = colmap.global_mapping(path, folder, folder, options)
    if not models:
        return None
    largest = read_model(max(models.values(), key=lambda model: model.num_reg_images()))
    return Reconstruction(largest.views - 1, largest.poses, largest.depth) if largest.depth > 0 else None


def _require_room(folder: str, keyframes: int) -> None:
    """On a full disk, COLMAP ends the whole process."""
    if shutil.disk_usage(folder).free < BYTES_PER_KEYFRAME * (keyframes + 10):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _view(colmap: ModuleType, keyframe: Keyframe) -> tuple[Any, Array]:
    own, parameters = keyframe.camera, pinhole_parameters(keyframe.camera)
    camera = colmap.Camera(model="PINHOLE", width=own.width, height=own.height, params=parameters, has_prior_focal_length=True)
    return camera, keyframe.features.seen * parameters[:2] + parameters[2:]


def _matrix(rigid: Any) -> Pose:
    return make_pose(rigid.rotation.matrix(), rigid.translation)
