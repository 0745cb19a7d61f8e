"""A COLMAP model and its images become a Site. Its cameras and poses are used; the points are found anew."""

from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from posefusion_ros.drives.drive import Drive, Frame
from posefusion_ros.drives.folders.base import as_stills
from posefusion_ros.drives.frame_stream import decoded_frames
from posefusion_ros.drives.images import read_grey
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import Array
from posefusion_ros.geometry.trajectory import Trajectory
from posefusion_ros.mapping.builder import map_survey
from posefusion_ros.mapping.exchange.colmap_cameras import camera_from_colmap
from posefusion_ros.mapping.site import Site
from posefusion_ros.mapping.survey import Workspace, read_survey
from posefusion_ros.mapping.unposed.builder import map_to_scale
from posefusion_ros.mapping.unposed.colmap_mapper import import_colmap, read_model
from posefusion_ros.mapping.unposed.guesses import Guesses
from posefusion_ros.mapping.unposed.scale import scale_sources
from posefusion_ros.settings.mapping import MapSettings, ScaleSettings


class ModelDrive(Drive):
    """The images of one of a model's cameras."""

    is_sequence = False

    def __init__(self, folder: Path, camera: Camera, images: dict[int, str], poses: Trajectory) -> None:
        self.path, self.camera, self.images, self._poses = folder, camera, images, poses

    def __len__(self) -> int:
        return len(self.images)

    def stamps(self) -> Array:
        return self._poses.stamps

    def frames(self, only: Collection[int] | None = None) -> Iterator[Frame]:
        return decoded_frames(self.path, self.images.items(), partial(read_grey, self.path), only)

    def reference(self) -> Trajectory:
        return self._poses


def import_model(
    path: Path, images: Path | None, settings: MapSettings, scale: ScaleSettings | None, workspace: Workspace
) -> Site:
    """With no `scale`, the caller vouches that the model is in metres, and the Site keeps its frame."""
    drives, depth = open_model(path, images)
    routes = [drive.reference() for drive in drives]
    if scale is None:
        survey = read_survey(drives, routes, settings, workspace, depth)
        return map_survey(survey, survey.references(recorded=False), settings, workspace)
    source = scale_sources(drives, scale)[-1]
    survey = read_survey(drives, routes, settings, workspace, depth, source.stamps)
    return map_to_scale(survey, Guesses(survey.references().poses, survey.depth), source, settings, workspace)


def open_model(path: Path, images: Path | None) -> tuple[list[ModelDrive], float]:
    """A drive for each camera, and the scene's depth in the model's unit: 0 if it has no points."""
    folders = [folder for folder in (path, path / "sparse", path / "sparse" / "0") if any(folder.glob("cameras.[bt][ix][nt]"))]
    if not folders:
        raise PosefusionError(f"{path} is not a COLMAP model; give the folder with cameras, images and points3D, as .bin or .txt")
    images = images or next((above / "images" for above in folders[0].resolve().parents[:2] if (above / "images").is_dir()), None)
    if images is None or not images.is_dir():
        raise PosefusionError(f"the images of {path} were not found; give their folder with --images")
    colmap = import_colmap()
    try:
        model = colmap.Reconstruction(folders[0])
        found = read_model(model)
    except (ValueError, RuntimeError, IndexError, MemoryError) as error:
        raise PosefusionError(f"{folders[0]} is damaged or incomplete ({error}); export it from COLMAP again") from error
    if len(found.views) < 3:
        raise PosefusionError(f"{folders[0]} has {len(found.views)} images with a pose; give a model with three or more")
    by_name = {model.image(view).name: (model.image(view), pose) for view, pose in zip(found.views, found.poses, strict=True)}
    by_camera: dict[Camera, dict[int, str]] = {}
    for stamp, name in as_stills(by_name).items():
        by_camera.setdefault(camera_from_colmap(by_name[name][0].camera), {})[stamp] = name
    return [
        ModelDrive(images, camera, own, Trajectory(np.array(list(own)), np.array([by_name[name][1] for name in own.values()])))
        for camera, own in by_camera.items()
    ], found.depth
