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
from posefusion_ros.geometry.pose import Array, invert, make_pose
from posefusion_ros.mapping.site import Site
from posefusion_ros.mapping.unposed.floor import distance_to_layer, level_frame, up_direction
from posefusion_ros.settings.mapping import SCALE_OPTIONS, ScaleSettings

MAX_TIME_GAP_NS = 100_000_000
MIN_WIDTH = 0.05
"""Of the surveyed positions across their longest direction, as a share of their length."""
MAX_POSITION_MISFIT = 0.05
"""As a share of the surveyed positions' spread."""
MAX_WHEEL_MISFIT = 0.15
"""As a share of the distance between keyframes."""


class Scale(ABC):
    def __init__(self, drives: Sequence[Drive]) -> None:
        self.stamps = [np.empty(0, np.int64) for _ in drives]
        """Each drive's frames that must be keyframes."""

    @abstractmethod
    def apply(self, site: Site, stamps: Sequence[Array]) -> Site:
        """The Site in metres. `stamps` are each drive's keyframes."""


def scale_source(drives: Sequence[Drive], settings: ScaleSettings) -> Scale:
    if settings.camera_height:
        return CameraHeight(drives, settings.camera_height)
    if settings.wheel_odometry:
        return Wheels(drives)
    if settings.positions:
        return Positions(drives, Path(settings.positions))
    raise PosefusionError(f"images alone give no metres; give {SCALE_OPTIONS}")


class CameraHeight(Scale):
    def __init__(self, drives: Sequence[Drive], metres: float) -> None:
        super().__init__(drives)
        self._metres = metres

    def apply(self, site: Site, stamps: Sequence[Array]) -> Site:
        up, mend = up_direction(site), "use --wheel-odometry or --positions"
        height = distance_to_layer(site, -up)
        if height is None:
            raise PosefusionError(f"no floor shows in the map: it has too little texture, or the camera's height varies; {mend}")
        sideways = np.abs(site.keyframes[:, :3, 0] @ up).mean() > 0.7
        if sideways or (distance_to_layer(site, up) or np.inf) < 0.4 * height:
            raise PosefusionError(f"the camera seems not to be upright, so the floor can't be told from the ceiling; {mend}")
        return _levelled(site, up, height, self._metres / height)


class Wheels(Scale):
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

    def apply(self, site: Site, stamps: Sequence[Array]) -> Site:
        """Distances alone are compared, so the camera's mounting need not be known. Its lever arm is fitted too."""
        at_keyframes = (odometry.at(own) for odometry, own in zip(self._odometry, stamps, strict=True))
        wheels, known = map(np.concatenate, zip(*at_keyframes, strict=True))
        drive = np.arange(len(stamps)).repeat([len(own) for own in stamps])
        metres = np.linalg.norm(wheels[2:, :3, 3] - wheels[:-2, :3, 3], axis=1)
        usable = known[2:] & known[:-2] & (drive[2:] == drive[:-2]) & (metres > 0)
        steps, metres = (invert(site.keyframes[:-2]) @ site.keyframes[2:])[usable], metres[usable]
        disagree = PosefusionError("the wheel odometry does not follow the camera's motion; check that both are on one clock")
        if len(metres) < 5:
            raise disagree
        typical, moves, turns = np.median(metres), steps[:, :3, 3], steps[:, :3, :3] - np.eye(3)
        guess = typical / np.median(np.linalg.norm(moves, axis=1))

        def misfits(values: Array) -> Array:
            lengths = np.linalg.norm(values[0] * guess * moves + turns @ values[1:], axis=1)
            return np.append((lengths - metres) / typical, 0.01 * values[1:])

        fit = least_squares(misfits, [1, 0, 0, 0], loss="soft_l1", f_scale=0.03)
        if np.median(np.abs(fit.fun[:-3])) > MAX_WHEEL_MISFIT:
            raise disagree
        up = up_direction(site)
        return _levelled(site, up, distance_to_layer(site, -up) or 0.0, float(fit.x[0] * guess))


class Positions(Scale):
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
        if misfits.max() > MAX_POSITION_MISFIT * np.linalg.norm(target, axis=1).mean():
            raise PosefusionError(
                f"the positions in {self._path} miss the map by up to {misfits.max():.2f} m, most at "
                f"{' '.join(f'{value:g}' for value in surveyed[misfits.argmax()])}; check their times and values"
            )
        return site.moved(make_pose(turn.as_matrix(), surveyed.mean(0) - scale * turn.apply(mapped.mean(0))), scale)

    def _require_a_triangle(self, positions: Array, where: str) -> None:
        extents = np.linalg.svd(positions - positions.mean(0))[1] if len(positions) >= 3 else np.zeros(2)
        if extents[1] <= MIN_WIDTH * extents[0]:
            raise PosefusionError(f"{self._path} has {len(positions)} positions{where}; give three or more, not in one line")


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
    return site.moved(invert(level_frame(site, up, height)), 1.0).moved(np.eye(4), scale)
