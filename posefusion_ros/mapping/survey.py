"""What is read from the drives once, and every map of them is built from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
from tqdm import tqdm

from posefusion_ros.drives.drive import Drive
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import Array
from posefusion_ros.geometry.trajectory import Trajectory
from posefusion_ros.mapping.keyframes import Keyframe, choose_keyframes, read_keyframes
from posefusion_ros.mapping.lens_error import LensError
from posefusion_ros.mapping.matching import Matcher
from posefusion_ros.mapping.scene_depth import measure_scene_depth
from posefusion_ros.mapping.spool import Spool
from posefusion_ros.mapping.structure.references import References
from posefusion_ros.settings import MapSettings
from posefusion_ros.vision.extractors import EXTRACTORS

T = TypeVar("T")
MIN_POINTS = 50


@dataclass(frozen=True)
class Workspace:
    progress: bool = False
    folder: Path | None = None
    """For temporary files; by default the system's."""

    def shown(self, items: Iterable[T], stage: str, total: int) -> Iterable[T]:
        return tqdm(items, stage, total, leave=False, disable=None if self.progress else True, unit="")


class Survey:
    def __init__(self, name: str, keyframes: Sequence[Sequence[Keyframe]], routes: Sequence[Trajectory], depth: float) -> None:
        """`keyframes` and `routes` hold one entry for each drive. A route has a pose at each of its keyframes."""
        self.name, self.depth, self._routes = name, depth, routes
        self.stamps = [np.array([keyframe.stamp for keyframe in own], np.int64) for own in keyframes]
        self.keyframes = [keyframe for own in keyframes for keyframe in own]
        self.matcher = Matcher(self.keyframes)
        self._as_read = self.keyframes
        self.views_of: dict[Camera, list[int]] = {}
        """The keyframes of each calibration's undistorted view."""
        for view, keyframe in enumerate(self.keyframes):
            self.views_of.setdefault(keyframe.camera, []).append(view)
        self.lens_errors: dict[Camera, LensError] = {}

    def correct_lenses(self, errors: Mapping[Camera, LensError]) -> None:
        """From now on the keyframes are as read, but for these errors of their cameras."""
        errors = {camera: error for camera, error in errors.items() if any(error)}
        if errors != self.lens_errors:
            correctors = {camera: error.corrector(camera) for camera, error in errors.items()}
            self.keyframes = [correctors[own.camera](own) if own.camera in errors else own for own in self._as_read]
            self.lens_errors, self.matcher = errors, self.matcher.over(self.keyframes)

    def findings(self) -> list[str]:
        return [
            f"Against its calibration, the lens{f' with fx {camera.fx:.0f}' * (len(self.views_of) > 1)} has "
            f"{error.describe(camera)}. The map allows for that; `posefusion calibrate` mends it for the robot."
            for camera, error in self.lens_errors.items()
        ]

    def require(self, points: int) -> None:
        if points < MIN_POINTS:
            raise PosefusionError(
                f"only {points} points of {self.name} agree with the reference poses and pass the settings; "
                "check the calibration and that the poses are the camera's optical frame in the map frame, or drive farther"
            )

    def references(self, recorded: bool = True) -> References:
        return References(self._routes, self.stamps, self.depth, recorded)


def read_survey(
    drives: Sequence[Drive],
    routes: Sequence[Trajectory],
    settings: MapSettings,
    workspace: Workspace,
    depth: float = 0.0,
    required: Sequence[Array] = (),
) -> Survey:
    """Keyframes are chosen among the routes' stamps, besides each drive's `required` ones. A `depth` of 0 is measured."""
    depth = depth or float(np.median([measure_scene_depth(*drive) for drive in zip(drives, routes, strict=True)]))
    chosen = [route.stamps for route in choose_keyframes(routes, depth, settings.keyframe_spacing)]
    if required:
        chosen = [np.union1d(*stamps) for stamps in zip(chosen, required, strict=True)]
    return Survey(name_of(drives), read_all_keyframes(drives, chosen, settings, workspace), routes, depth)


def read_all_keyframes(
    drives: Sequence[Drive], stamps: Sequence[Array], settings: MapSettings, workspace: Workspace
) -> list[list[Keyframe]]:
    spool, extract = Spool(workspace.folder), EXTRACTORS[settings.feature]
    return [
        list(workspace.shown(read_keyframes(drive, own, extract, spool), "Keyframes", len(own))) if len(own) else []
        for drive, own in zip(drives, stamps, strict=True)
    ]


def has_clock(drives: Sequence[Drive]) -> bool:
    """Stills have none that could be off."""
    return all(drive.is_sequence for drive in drives)


def name_of(drives: Sequence[Drive]) -> str:
    return ", ".join(dict.fromkeys(str(drive.path) for drive in drives))
