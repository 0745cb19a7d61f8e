"""What a troubled camera does to its pictures: light that varies, a dirty lens, a shaking mast and a faulty driver."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import Array
from posefusion_ros.simulation.scenario import Scenario

LAMP_HERTZ = 100
NOD_HERTZ = (8, 15)
SECONDS_AN_EXPOSURE = 0.5
"""The mean time from one jump of the exposure to the next."""
PROJECTOR_BASELINE, PROJECTOR_REACH = 0.03, 4.0
"""Metres from the lens, and metres past which its dots fade with the square of the distance."""
DOT_PEAK, DOT_SIGMA = 110, 1.1
SPECKS = 10


class CameraFaults:
    """`random` gives a stream for a purpose, and `shape` is that of the pictures before the lens bends them."""

    def __init__(self, scenario: Scenario, shape: tuple[int, int], random: Callable[[str], Generator]) -> None:
        self._scenario, self._random = scenario, random
        self._nod_hertz, self._nod_phase = random("nodding").uniform((NOD_HERTZ[0], 0), (NOD_HERTZ[1], 2 * np.pi))
        rng, jumps = random("exposure"), int(scenario.seconds / SECONDS_AN_EXPOSURE) + 1
        self._jump_times = np.sort(rng.uniform(0, scenario.seconds, jumps))
        self._gains = 2 ** (scenario.exposure_jumps * rng.uniform(-1, 1, jumps + 1))
        self._dots = random("dots").random((scenario.dots, 2))
        self._smudge = _smudge(random("smudge"), shape, scenario.smudge) if scenario.smudge else None

    def shown_frames(self) -> Array:
        """For each frame, the index of the one whose image the driver sends."""
        scenario, indices = self._scenario, np.arange(self._scenario.frame_count)
        since = indices / scenario.rate - scenario.trouble_start
        stale = self._random("repeats").random(len(indices)) < scenario.repeats
        stale |= (since > 0) & (since < scenario.freeze_seconds)
        return np.maximum.accumulate(np.where(stale, 0, indices))

    def nod(self, seconds: Array | float) -> Array:
        """Radians by which the mast tips the camera up."""
        return np.asarray(np.radians(self._scenario.nodding) * np.sin(2 * np.pi * self._nod_hertz * seconds + self._nod_phase))

    def project_dots(self, grey: Array, inverse_depth: Array, canvas: Camera) -> Array:
        """A depth camera's projector: each dot keeps its row, and shifts along it by the disparity of what it falls on."""
        if not len(self._dots):
            return grey
        columns, rows = (self._dots * (canvas.width, canvas.height)).astype(int).T
        nearness = inverse_depth[rows, columns]
        left, share = np.divmod(columns + canvas.fx * PROJECTOR_BASELINE * nearness, 1)
        energy = DOT_PEAK * 2 * np.pi * DOT_SIGMA**2 * np.minimum(PROJECTOR_REACH * nearness, 1) ** 2
        dots = np.zeros_like(grey)
        for column, part in ((left, 1 - share), (left + 1, share)):
            dots[rows, column.astype(int) % canvas.width] += energy * part
        return cv2.add(grey, cv2.GaussianBlur(dots, (7, 7), DOT_SIGMA))

    def spoil(self, grey: Array, seconds: float) -> Array:
        """The light that reaches the sensor, times its exposure."""
        scenario = self._scenario
        if scenario.shake:
            grey = _streak(grey, scenario.shake, self._random(f"shake {seconds}").uniform(0, np.pi))
        if self._smudge is not None:
            clear, scattered = self._smudge
            small = cv2.GaussianBlur(cv2.resize(grey, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA), (0, 0), 1.5)
            grey = grey * clear + cv2.resize(0.7 * small + 0.3 * small.mean(), grey.shape[::-1]) * scattered
        if scenario.flicker or scenario.exposure_jumps:
            row_times = seconds + scenario.readout * (np.arange(len(grey)) / len(grey) - 0.5)
            depth = scenario.flicker * np.sinc(LAMP_HERTZ * scenario.exposure)  # An open shutter averages it away.
            lamps = 1 + depth * np.sin(2 * np.pi * LAMP_HERTZ * row_times)
            grey = grey * (lamps * self._gains[np.searchsorted(self._jump_times, seconds)]).astype(np.float32)[:, None]
        return grey

    def compress(self, image: Array) -> Array:
        if not self._scenario.jpeg_quality:
            return image
        packed = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, self._scenario.jpeg_quality])[1]
        return np.asarray(cv2.imdecode(packed, cv2.IMREAD_GRAYSCALE))


def _streak(grey: Array, pixels: int, angle: float) -> Array:
    """The mean of copies along a line through each pixel. They lie evenly about it, so nothing shifts."""
    reach, (height, width) = (pixels + 1) // 2, grey.shape
    padded, total = cv2.copyMakeBorder(grey, reach, reach, reach, reach, cv2.BORDER_REPLICATE), np.zeros_like(grey)
    for x, y in reach + np.outer(np.arange(pixels) - (pixels - 1) / 2, (np.cos(angle), np.sin(angle))).round().astype(int):
        total += padded[y : y + height, x : x + width]
    return total / np.float32(pixels)


def _smudge(rng: Generator, shape: tuple[int, int], share: float) -> tuple[Array, Array]:
    """The share of the light that passes straight through each part of the lens, and the share that grease scatters."""
    blotches = cv2.resize(rng.standard_normal((4, 5), np.float32), shape[::-1], interpolation=cv2.INTER_CUBIC)
    grease = cv2.blur((blotches >= np.quantile(blotches, 1 - share)).astype(np.float32), (shape[1] // 12,) * 2)
    passed: Array = np.ones(shape, np.float32)
    for _ in range(SPECKS):
        cv2.circle(passed, rng.integers(shape[::-1]).tolist(), round(shape[1] * rng.uniform(0.008, 0.035)), 0.25, -1)
    passed = cv2.GaussianBlur(passed, (0, 0), shape[1] / 200)
    return passed * (1 - grease), passed * grease
