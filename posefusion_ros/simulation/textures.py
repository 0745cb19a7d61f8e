"""Seeded grey textures for surfaces, cartons and signs."""

import string

import cv2
import numpy as np
from numpy.random import Generator

from posefusion_ros.geometry.pose import Array

SIDE = 256
LETTERS = list(string.ascii_uppercase + string.digits)


def clouds(rng: Generator, side: int, slope: float) -> Array:
    """Noise of unit variance that tiles. A higher slope gives larger blotches and less grain."""
    frequency = np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side)) + 2 / side
    noise = np.fft.irfft2(np.fft.rfft2(rng.standard_normal((side, side), np.float32)) / frequency**slope)
    return np.asarray((noise - noise.mean()) / noise.std(), np.float32)


def surface(rng: Generator, side: int, contrast: float, seams: tuple[int, int] = (0, 0), stains: int = 0) -> Array:
    """Concrete, plaster or wood around level 200, with so many upright and level seams in a tile."""
    image = _bytes(200 + contrast * clouds(rng, side, rng.uniform(1.0, 1.5)))
    for _ in range(stains):
        centre, axes = rng.integers(20, side - 20, 2).tolist(), rng.integers(1, (14, 4)).tolist()
        cv2.ellipse(image, centre, axes, rng.uniform(0, 180), 0, 360, 200 + contrast * rng.normal(0, 2.5), -1, cv2.LINE_AA)
    level = rng.integers(120, 180)
    for view, count in zip((image.T, image), seams, strict=True):
        for seam in range(count):
            view[seam * side // count :][:2] = level
    return image


def carton(rng: Generator) -> Array:
    image = _paper(rng, rng.uniform(100, 215))
    ink, middle, half_tape = rng.uniform(10, 60), int(rng.integers(108, 148)), int(rng.integers(8, 18))
    cv2.rectangle(image, (middle - half_tape, 0), (middle + half_tape, int(rng.integers(40, SIDE))), image.mean() * 1.15, -1)
    for _ in range(rng.integers(0, 3)):
        _shape(rng, image, rng.uniform(20, 240), 45)
    for _ in range(rng.integers(1, 3)):
        _write(rng, image, rng.integers((8, 40), (120, 240)), rng.uniform(0.7, 1.6), ink)
    left, top, wide, high = rng.integers((10, 10, 60, 45), (140, 170, 105, 80)).tolist()
    image[top : top + high, left : left + wide] = 245
    bars = image[top + 6 : top + high // 2, left + 6 : left + wide - 6]
    bars[:, np.repeat(rng.random(wide) < 0.5, 3)[: bars.shape[1]]] = 25
    _write(rng, image, np.array([left + 5, top + high - 6]), 0.5, 25)
    cv2.rectangle(image, (0, 0), (SIDE - 1, SIDE - 1), image.mean() * 0.7, 3)
    return image


def poster(rng: Generator) -> Array:
    """A sign, a book's cover or a screen."""
    image = _paper(rng, rng.uniform(40, 240))
    for _ in range(rng.integers(3, 14)):
        _shape(rng, image, rng.uniform(10, 250), 80)
    for _ in range(rng.integers(2, 7)):
        _write(rng, image, rng.integers((0, 30), (150, 250)), rng.uniform(0.5, 2), float(rng.choice([15, 245])))
    return image


def machinery(rng: Generator) -> Array:
    """A vehicle's side: panels, grilles and plates, rich in corners."""
    image = _paper(rng, rng.uniform(70, 190))
    for _ in range(rng.integers(25, 50)):
        _shape(rng, image, rng.uniform(15, 240), 30)
    for _ in range(5):
        _write(rng, image, rng.integers((0, 20), (190, 250)), rng.uniform(0.4, 0.9), float(rng.choice([15, 245])))
    return image


def window(rng: Generator) -> Array:
    image = np.full((SIDE, SIDE), rng.integers(150, 256), np.uint8)
    frame, half_bar = rng.integers(40, 130), rng.integers(2, 7)
    for view, panes in zip((image.T, image), rng.integers(1, (6, 4)), strict=True):
        for bar in np.linspace(0, SIDE, panes + 1).astype(int):
            view[max(bar - half_bar, 0) : bar + half_bar] = frame
    return image


def _bytes(levels: Array) -> Array:
    return np.asarray(levels.clip(0, 255).astype(np.uint8))


def _paper(rng: Generator, level: float) -> Array:
    return _bytes(level + 3 * cv2.resize(rng.standard_normal((24, 24), np.float32), (SIDE, SIDE)))


def _shape(rng: Generator, image: Array, level: float, reach: int) -> None:
    centre = rng.integers(20, SIDE - 20, 2)
    corners = (centre + rng.integers(-reach, reach, (3, 2))).astype(np.int32)
    kind, thickness = rng.integers(3), int(rng.choice([-1, 3, 6]))
    if kind == 0:
        cv2.circle(image, centre.tolist(), int(rng.integers(6, reach // 2)), level, thickness, cv2.LINE_AA)
    elif kind == 1:
        cv2.rectangle(image, corners[0].tolist(), corners[1].tolist(), level, thickness)
    else:
        cv2.fillPoly(image, [corners], level, cv2.LINE_AA)


def _write(rng: Generator, image: Array, place: Array, scale: float, level: float) -> None:
    text = "".join(rng.choice(LETTERS, rng.integers(3, 7)))
    cv2.putText(image, text, place.tolist(), cv2.FONT_HERSHEY_SIMPLEX, scale, level, max(1, round(2.2 * scale)), cv2.LINE_AA)
