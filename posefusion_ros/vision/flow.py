"""Sparse Lucas-Kanade flow from each frame to the next."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from posefusion_ros.estimates import SECOND
from posefusion_ros.geometry.camera import Camera, Rectifier
from posefusion_ros.geometry.pose import Array
from posefusion_ros.geometry.projection import unit
from posefusion_ros.vision.corners import find_corners, ranks_in_cells
from posefusion_ros.vision.frame import Frame
from posefusion_ros.vision.lighting import DotRemover, equally_exposed, evenly_lit
from posefusion_ros.vision.repeats import Repeats

SLOTS = 128
MIN_TRACKS = 12
MIN_LIKENESS = 0.8
MIN_STRENGTH = 0.45
"""Of a new corner, in grey levels per pixel."""
CELL = 18
"""At half size, a square of this side gets one corner."""
TILE = 128
MAX_INTERVAL = 0.7
"""Seconds. A longer gap breaks the flow."""
CALM_PIXELS = 8
"""A view is calm once its corners have moved less than this a frame for a while."""
WINDOW = 13
_GRID = np.mgrid[-6:7:2, -6:7:2].reshape(2, -1).T.astype(np.float32)


@dataclass(frozen=True)
class Flow:
    """Corners followed into this frame. A corner keeps its slot, the row of each array, for as long as it is tracked."""

    stamp: int
    interval: float
    """Seconds since the frame before; infinite if there was none."""
    camera: Camera
    image: Array
    """Rectified, as `camera` sees."""
    before: Array
    after: Array
    tracked: Array
    fresh: Array
    """The slot took a new corner in the frame before."""
    likeness: Array
    """Correlation of the corner's surroundings in the two frames."""
    contrast: Array
    broken: bool
    """The view does not continue the last one: darkness, a gap in time, or a jump to another place."""
    repeated: bool = False
    """The image is exactly the last one. Unless the camera has parked, the next interval starts at that image's first stamp."""

    @cached_property
    def speed(self) -> float:
        """Of the typical corner, in pixels a second."""
        moves = (self.after - self.before)[self.tracked]
        return float(_median(np.hypot(*moves.T)) / self.interval) if len(moves) else 0.0


class FlowTracker:
    def __init__(self, camera: Camera) -> None:
        self._rectify = Rectifier(camera)
        self._last: Flow | None = None
        self._repeats, self._without_dots, self._lit = Repeats(), DotRemover(), np.empty(0)
        self._survival, self._recent_pixels = 1.0, 1.2 * CALM_PIXELS

    def track(self, frame: Frame) -> Flow | None:
        """None for a frozen image: a stuck driver repeats its last frame, which says nothing about the present."""
        image, last = self._rectify(frame.image), self._last
        interval = (frame.stamp - last.stamp) / SECOND if last is not None and frame.stamp > last.stamp else np.inf
        if last is not None and self._repeats.is_repeat(image):
            return None if self._repeats.is_frozen(interval) else self._repeat(last, frame.stamp, interval)
        raw, image = image, self._without_dots(image)
        earlier, self._lit = self._lit, evenly_lit(image)
        before, after = np.zeros((2, SLOTS, 2), np.float32)
        tracked, fresh = np.zeros((2, SLOTS), bool)
        likeness, contrast = np.zeros((2, SLOTS), np.float32)
        broken = True
        if last is not None and interval <= MAX_INTERVAL:
            before, fresh = self._replenish(last)
            alive = fresh | last.tracked
            if alive.any():
                earlier, later = map(evenly_lit, pair) if (pair := equally_exposed(last.image, image)) else (earlier, self._lit)
                after[alive] = _follow(earlier, later, before[alive], _expected_shift(last, interval))
                likeness = np.einsum("ni,ni->n", unit(_around(earlier, before)), unit(_around(later, after)))
                contrast = _around(image, after).std(1)
                tracked = alive & self._rectify.pinhole.contains(after, WINDOW // 2) & (likeness > MIN_LIKENESS)
                # A lost corner may be said to be anywhere, so the others tell whether it is still in view.
                shift = _median((after - before)[tracked]) if tracked.any() else 0
                in_view = tracked | (alive & self._rectify.pinhole.contains(before + shift, WINDOW))
                self._recent_pixels = max(last.speed * interval, 0.9 * self._recent_pixels)
                broken = self._is_break(int(tracked.sum()), int(in_view.sum()))
        camera = self._rectify.pinhole
        self._last = Flow(frame.stamp, interval, camera, image, before, after, tracked, fresh, likeness, contrast, broken)
        self._repeats.note(raw, self._last.speed)
        return self._last

    def _repeat(self, last: Flow, stamp: int, interval: float) -> Flow:
        still = replace(last, stamp=stamp, interval=interval, before=last.after, fresh=np.zeros(SLOTS, bool), broken=False)
        if self._repeats.has_parked():
            self._last = still
        return replace(still, repeated=True)

    def _is_break(self, tracked: int, in_view: int) -> bool:
        """Part of a repeating scene survives even a jump, so a sudden fall counts as well as a low share."""
        usual, self._survival = self._survival, tracked / max(in_view, 1)
        # A calm view loses hardly any tracks, and a jump by one aisle may spare two thirds of them.
        calm = usual > 0.85 and self._recent_pixels < CALM_PIXELS
        return tracked < MIN_TRACKS or self._survival < max(0.3, (0.78 if calm else 0.6) * usual)

    def _replenish(self, last: Flow) -> tuple[Array, Array]:
        pixels, fresh = last.after.copy(), np.zeros(SLOTS, bool)
        free = np.flatnonzero(~last.tracked)
        if len(free) > SLOTS // 8:
            corners, strengths = find_corners(cv2.pyrDown(last.image), CELL, pixels[last.tracked] / 2, WINDOW // 2)
            corners, strengths = 2 * corners[strengths > MIN_STRENGTH], strengths[strengths > MIN_STRENGTH]
            # A crowded tile must offer stronger corners, or a forklift's print would take every slot.
            tiles = (np.vstack([pixels[last.tracked], corners]) // TILE) @ (1, 1000)
            crowding = ranks_in_cells(tiles, np.arange(len(tiles)))[last.tracked.sum() :]
            corners = corners[np.argsort(crowding - np.log2(strengths), kind="stable")[: len(free)]]
            pixels[free[: len(corners)]], fresh[free[: len(corners)]] = corners, True
        return pixels, fresh


def _median(rows: Array) -> Array:
    """NumPy's takes five times as long on so few."""
    rows = np.sort(rows, axis=0)
    return np.asarray((rows[len(rows) // 2] + rows[(len(rows) - 1) // 2]) / 2)


def _expected_shift(last: Flow, interval: float) -> Array:
    if last.broken or not last.tracked.any():
        return np.zeros(2, np.float32)
    return np.asarray(_median((last.after - last.before)[last.tracked]) * min(interval / last.interval, 3), np.float32)


def _follow(earlier: Array, later: Array, pixels: Array, shift: Array) -> Array:
    moved, found, _ = cv2.calcOpticalFlowPyrLK(
        earlier,
        later,
        pixels,
        pixels + shift,
        winSize=(WINDOW, WINDOW),
        maxLevel=4,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.02),
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        minEigThreshold=1e-6,
    )
    return np.where(found.reshape(-1, 1), moved.reshape(-1, 2), -1)


def _around(image: Array, pixels: Array) -> Array:
    """Samples around each pixel, less their mean."""
    grid = pixels[:, None] + _GRID
    samples = cv2.remap(image, grid[..., 0], grid[..., 1], cv2.INTER_LINEAR).astype(np.float32)
    return np.asarray(samples - samples.mean(1, keepdims=True))
