"""The three ways to bring a map made from images alone into metres. Each checks its input before the long work."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from posefusion_ros.drives.drive import Drive
from posefusion_ros.drives.listing import IMAGE_NAME
from posefusion_ros.drives.tables.text import Table, read_table
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.pose import Array, Pose, invert, make_pose
from posefusion_ros.geometry.projection import unit
from posefusion_ros.mapping.keyframes import Keyframe
from posefusion_ros.mapping.site import Site
from posefusion_ros.mapping.unposed.floor import distance_to_layer, level_frame, up_direction
from posefusion_ros.mapping.unposed.floor_steps import floor_steps
from posefusion_ros.settings.mapping import SCALE_OPTIONS, ScaleSettings

MAX_TIME_GAP_NS = 100_000_000
MIN_WIDTH = 0.05
"""Of the surveyed positions across their longest direction, as a share of their length."""
MAX_POSITION_MISFIT, SURVEY_METRES = 0.015, 0.03
"""As a share of the surveyed positions' spread, and on top of it."""
SHORT_STEP = 0.2
"""In metres. The direction of a shorter one counts for less."""
MIN_WHEEL_STEPS = 5
MAX_WHEEL_MISFIT = 0.15
"""As a share of the distance between keyframes."""


class ScaleSource(ABC):
    measures_steps, mend = False, ""

    def __init__(self, drives: Sequence[Drive]) -> None:
        self.stamps = [np.empty(0, np.int64) for _ in drives]
        """Each drive's frames that must be keyframes."""

    def steps(self, drive: int, keyframes: Sequence[Keyframe], poses: Pose) -> Array:
        """The metres from each keyframe of a drive to the next, or NaN. The poses' scale is arbitrary, and may drift."""
        return np.full(len(poses) - 1, np.nan)

    @abstractmethod
    def apply(self, site: Site, stamps: Sequence[Array]) -> Site:
        """The Site in metres. `stamps` are each drive's keyframes."""


def scale_sources(drives: Sequence[Drive], settings: ScaleSettings) -> list[ScaleSource]:
    """The first is to measure the steps, and the last to give the Site its scale and frame."""
    if not settings.given:
        raise PosefusionError(f"images alone give no metres; give {SCALE_OPTIONS}")
    return [
        *([CameraHeight(drives, settings.camera_height)] if settings.camera_height else []),
        *([Wheels(drives)] if settings.wheel_odometry else []),
        *([Positions(drives, Path(settings.positions))] if settings.positions else []),
    ]


class CameraHeight(ScaleSource):
    measures_steps, mend = True, "the floor must be in view and have some texture; or use --wheel-odometry or --positions"

    def __init__(self, drives: Sequence[Drive], metres: float) -> None:
        super().__init__(drives)
        self._metres = metres

    def steps(self, drive: int, keyframes: Sequence[Keyframe], poses: Pose) -> Array:
        return self._metres * floor_steps(keyframes, poses)

    def apply(self, site: Site, stamps: Sequence[Array]) -> Site:
        up, mend = up_direction(site), "use --wheel-odometry or --positions"
        height = distance_to_layer(site, -up)
        if height is None:
            raise PosefusionError(f"no floor shows in the map: it has too little texture, or the camera's height varies; {mend}")
        sideways = np.abs(site.keyframes[:, :3, 0] @ up).mean() > 0.7
        if sideways or (distance_to_layer(site, up) or np.inf) < 0.4 * height:
            raise PosefusionError(f"the camera seems not to be upright, so the floor can't be told from the ceiling; {mend}")
        return _levelled(site, up, height, self._metres / height)


class Wheels(ScaleSource):
    measures_steps, mend = True, "record the wheel odometry throughout, on the images' clock"

    def __init__(self, drives: Sequence[Drive]) -> None:
        super().__init__(drives)
        self._odometry = []
        for drive in drives:
            odometry = drive.wheel_odometry()
            if odometry is None or odometry.at(drive.stamps())[1].sum() < 3:
                raise PosefusionError(
                    f"{drive.path} has no wheel odometry at the times of its images; record it on the same clock, "
                    "or use --camera-height or --positions"
                )
            self._odometry.append(odometry)

    def steps(self, drive: int, keyframes: Sequence[Keyframe], poses: Pose) -> Array:
        return self._metres(drive, np.array([keyframe.stamp for keyframe in keyframes]), poses)

    def _metres(self, drive: int, stamps: Array, poses: Pose) -> Array:
        wheels, known = self._odometry[drive].at(stamps)
        lengths, known = np.full(len(poses) - 1, np.nan), known[1:] & known[:-1]
        if known.any():
            lengths[known] = _camera_distances(*((invert(own[:-1]) @ own[1:])[known] for own in (wheels, poses)))
        return lengths

    def apply(self, site: Site, stamps: Sequence[Array]) -> Site:
        routes = np.split(site.keyframes, np.cumsum([len(own) for own in stamps])[:-1])
        metres = np.concatenate([self._metres(drive, stamps[drive], poses) for drive, poses in enumerate(routes) if len(poses)])
        mapped = np.concatenate([np.linalg.norm(np.diff(poses[:, :3, 3], axis=0), axis=1) for poses in routes])
        longer = metres >= np.median(metres[metres > 0]) if (metres > 0).sum() >= MIN_WHEEL_STEPS else np.zeros(len(metres), bool)
        ratios = metres[longer] / mapped[longer]
        if not len(ratios) or np.median(np.abs(ratios / np.median(ratios) - 1)) > MAX_WHEEL_MISFIT:
            raise PosefusionError("the wheel odometry does not follow the camera's motion; check that both are on one clock")
        up = up_direction(site)
        return _levelled(site, up, distance_to_layer(site, -up) or 0.0, float(np.median(ratios)))


class Positions(ScaleSource):
    def __init__(self, drives: Sequence[Drive], path: Path) -> None:
        super().__init__(drives)
        self._path, table = path, read_table(path)
        self._positions = {_find_frame(drives, table, line): _position(table, line) for line in table.rows}
        self.stamps = [np.array([at for own, at in self._positions if own == number], np.int64) for number in range(len(drives))]
        self._require_a_triangle(np.array(list(self._positions.values())), "")

    def apply(self, site: Site, stamps: Sequence[Array]) -> Site:
        frames = [(number, stamp) for number, own in enumerate(stamps) for stamp in own.tolist()]
        views = [view for view, frame in enumerate(frames) if frame in self._positions]
        surveyed, mapped = np.array([self._positions[frames[view]] for view in views]), site.keyframes[views, :3, 3]
        self._require_a_triangle(surveyed, " at images that could be mapped")
        target, source = surveyed - surveyed.mean(0), mapped - mapped.mean(0)
        turn = Rotation.align_vectors(target, source)[0]
        scale = float((target * turn.apply(source)).sum() / (source**2).sum())
        misfits = np.linalg.norm(scale * turn.apply(source) - target, axis=1)
        if misfits.max() > SURVEY_METRES + MAX_POSITION_MISFIT * np.linalg.norm(target, axis=1).mean():
            raise PosefusionError(
                f"the positions in {self._path} miss the map by up to {misfits.max():.2f} m, most at "
                f"{' '.join(f'{value:g}' for value in surveyed[misfits.argmax()])}; check their times and values, "
                "and add --wheel-odometry or --camera-height, without which the scale drifts in tight turns"
            )
        return site.moved(make_pose(turn.as_matrix(), surveyed.mean(0) - scale * turn.apply(mapped.mean(0))), scale)

    def _require_a_triangle(self, positions: Array, where: str) -> None:
        extents = np.linalg.svd(positions - positions.mean(0))[1] if len(positions) >= 3 else np.zeros(2)
        if extents[1] <= MIN_WIDTH * extents[0]:
            raise PosefusionError(f"{self._path} has {len(positions)} positions{where}; give three or more, not in one line")


def _camera_distances(wheel_steps: Pose, camera_steps: Pose) -> Array:
    """In a turn the camera swings on a lever arm. That is fitted to the directions in which the images saw it move."""
    wheel_turns, camera_turns = (Rotation.from_matrix(own[:, :3, :3]).as_rotvec() for own in (wheel_steps, camera_steps))

    def moves(arm: Array) -> Array:
        return np.asarray(wheel_steps[:, :3, 3] + (wheel_steps[:, :3, :2] - np.eye(3, 2)) @ arm)

    def misfits(arm: Array) -> Array:
        lengths = np.linalg.norm(moves(arm), axis=1, keepdims=True)
        stated = np.vstack([moves(arm) / (lengths + SHORT_STEP), wheel_turns])
        seen = np.vstack([unit(camera_steps[:, :3, 3]) * lengths / (lengths + SHORT_STEP), camera_turns])
        return np.append(stated - Rotation.align_vectors(stated, seen)[0].apply(seen), 0.1 * arm)

    return np.asarray(np.linalg.norm(moves(least_squares(misfits, np.zeros(2), loss="soft_l1", f_scale=0.05).x), axis=1))


def _find_frame(drives: Sequence[Drive], table: Table, line: int) -> tuple[int, int]:
    """The drive's number and the stamp of the image that a row names or dates."""
    key, found = table.rows[line][0], []
    for number, drive in enumerate(drives):
        if IMAGE_NAME.search(key):
            names = getattr(drive, "images", {})
            found += [(number, stamp) for stamp, name in names.items() if f"/{name}".endswith(f"/{key}")]
        else:
            (wanted,) = replace(table, rows={line: [key]}).lines_by_stamp()
            gaps = np.abs(drive.stamps() - wanted)
            found += [(number, int(drive.stamps()[gaps.argmin()]))] if gaps.min() <= MAX_TIME_GAP_NS else []
    if len(found) != 1:
        raise table.error(line, f"{len(found)} images match {key[:80]!r}; give the name or the time of exactly one")
    return found[0]


def _position(table: Table, line: int) -> Array:
    try:
        position = np.array([float(cell.replace(",", ".")) for cell in table.rows[line][1:4]])
    except ValueError:
        position = np.empty(0)
    if len(position) < 3 or not np.isfinite(position).all():
        raise table.error(line, "not a position; give a time or an image's name, then x y z in metres")
    return position


def _levelled(site: Site, up: Array, height: float, scale: float) -> Site:
    return site.moved(invert(level_frame(site.keyframes[0], up, height)), 1.0).moved(np.eye(4), scale)
