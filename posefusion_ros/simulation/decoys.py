"""Things that show a camera the wrong motion or the wrong place. Each is put where the drive will see it."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import BODY_FROM_OPTICAL, Array, Pose, from_step
from posefusion_ros.simulation import textures
from posefusion_ros.simulation.renderer import Box, Renderer
from posefusion_ros.simulation.scene import PLAIN, Scene

# Each part of a loaded forklift as its centre and size, with x forward: chassis, cab, mast and load.
FORKLIFT_PARTS = (
    ((-0.4, 0, 0.6), (1.7, 1.2, 1.1)),
    ((-0.4, 0, 1.65), (1.3, 1.1, 1.0)),
    ((0.5, 0, 1.2), (0.1, 0.9, 2.3)),
    ((0.9, 0, 1.0), (0.7, 1.15, 1.8)),
)
FORKLIFT_SIZE = (2.5, 1.2, 2.1)
FORKLIFT_SPEED = 1.2
FORKLIFT_LAG = 0.3
"""Seconds by which its heading follows the camera's."""
PUSH_SPEED, PUSH_REACH = 0.15, 3.0
POSTER_DISTANCE, POSTER_TEXELS = 2.0, 512
BERTH = 0.25
"""Metres that a poster or a moved rack keeps from the camera's route."""


def heading(map_from_camera: Pose) -> Array:
    return np.asarray(np.arctan2(map_from_camera[..., 1, 2], map_from_camera[..., 0, 2]))


class Forklift:
    """It keeps the distance at which it covers `share` of the view: weaving ahead, or shuttling across."""

    def __init__(self, scene: Scene, rng: Generator, share: float, crossing: bool, camera: Camera, mounting: Pose) -> None:
        self._parts = [Box(*part, scene.paint(textures.machinery(rng))) for part in FORKLIFT_PARTS]
        self._crossing, self._phase = crossing, rng.uniform(0, 2 * np.pi)
        length, width, height = FORKLIFT_SIZE
        across, deep = (length, width) if crossing else (width, length)
        gaps, tilt = np.geomspace(30, 0.3, 300), np.arcsin(mounting[2, 2])
        elevations = np.arctan2(np.array([[height], [0]]) - mounting[2, 3], gaps) - tilt
        top, bottom = (camera.cy - camera.fy * np.tan(elevations.clip(-1.5, 1.5))).clip(0, camera.height)
        covered = np.minimum(camera.fx * across / gaps / camera.width, 1) * (bottom - top) / camera.height
        gap = float(np.interp(share, np.maximum.accumulate(covered), gaps))
        self._distance, half_view = gap + deep / 2, gap * camera.width / 2 / camera.fx
        self._swing = half_view if crossing else 0.3 * half_view

    def boxes(self, seconds: float, camera: Array, facing: float) -> list[Box]:
        """`camera` is its x and y."""
        phase = self._phase + seconds * (FORKLIFT_SPEED / self._swing if self._crossing else 0.8)
        ahead = self._distance + 0.1 * np.sin(0.6 * phase) + 1j * self._swing * np.sin(phase)
        middle = complex(*camera) + ahead * np.exp(1j * facing)
        yaw = facing + (np.pi / 2 if self._crossing else 0.1 * np.cos(phase))
        places = (middle + part.centre[0] * np.exp(1j * yaw) for part in self._parts)
        return [
            part._replace(centre=(place.real, place.imag, part.centre[2]), yaw=yaw)
            for part, place in zip(self._parts, places, strict=True)
        ]


class PushedStock:
    """The stock around the box that the drive sees most of slides along its rack, as one body."""

    def __init__(self, scene: Scene, views: Pose, metres: float, start: float) -> None:
        """That stock leaves the scene, and is drawn from `boxes`."""
        centres = np.array([box.centre for box in scene.stock])
        chosen = int(_prominence(centres, views).argmax())
        pushed = np.linalg.norm((centres - centres[chosen])[:, :2], axis=1) < PUSH_REACH * scene.scale
        self._yaw, self._metres, self._start = scene.stock[chosen].yaw, metres, start
        self._boxes = [box for box, moves in zip(scene.stock, pushed, strict=True) if moves]
        scene.stock = [box for box, moves in zip(scene.stock, pushed, strict=True) if not moves]

    def boxes(self, seconds: float) -> list[Box]:
        metres = min(max(seconds - self._start, 0) * PUSH_SPEED, self._metres)
        return [_slid(box, metres, self._yaw) for box in self._boxes]


def move_rack(scene: Scene, views: Pose, metres: float) -> None:
    """Shift a rack along its length, with its stock: the one that the drive sees most of, among those that stay off its route."""
    centres = np.array([box.centre for box in scene.stock]).reshape(-1, 3)
    prominence = _prominence(centres, views)

    def merit(move: tuple[Box, float]) -> tuple[bool, float]:
        rack, shift = move
        return not _inside(_slid(rack, shift, rack.yaw), views[:, :3, 3], BERTH).any(), prominence[_inside(rack, centres)].sum()

    rack, shift = max(((rack, shift) for rack in scene.racks for shift in (metres, -metres)), key=merit)
    for boxes in (scene.fixtures, scene.stock, scene.racks):
        for index in np.flatnonzero(_inside(rack, np.array([box.centre for box in boxes]).reshape(-1, 3))):
            boxes[index] = _slid(boxes[index], shift, rack.yaw)


def stand_poster(scene: Scene, renderer: Renderer, camera: Camera, views: Pose, share: float, elsewhere: Pose) -> None:
    """Stand a true-size picture of the most detailed view from `elsewhere`, where it covers `share` of one of `views`.

    It is the first view in which the poster is on clear floor and off the route, or else the first to do best by those.
    """
    distance = POSTER_DISTANCE * scene.scale**0.5
    wide, high = distance * share**0.5 * np.array([camera.width / camera.fx, camera.height / camera.fy])
    floors = np.array(scene.floors)

    def facing(view: Pose) -> Box:
        yaw = float(heading(view))
        return _slid(Box((*view[:2, 3], view[2, 3] + distance * view[2, 2]), (0.02, wide, high), PLAIN, yaw=yaw), distance, yaw)

    def merit(view: Pose) -> tuple[bool, bool]:
        board = facing(view)
        on_floor = ((floors[:, :2] < board.centre[:2]) & (floors[:, 2:] > board.centre[:2])).all(axis=1).any()
        return bool(on_floor), not _inside(board, views[:, :3, 3], BERTH).any()

    view = max(views, key=merit)
    # The picture is what a level camera would see through the board, if that were a window at the other place.
    fx, fy, middle = POSTER_TEXELS * distance / wide, POSTER_TEXELS * distance / high, (POSTER_TEXELS - 1) / 2
    window = Camera(POSTER_TEXELS, POSTER_TEXELS, fx, fy, middle, middle + fy * view[2, 2])
    levels = (from_step(np.array([*pose[:3, 3], 0, 0, heading(pose)])) @ BODY_FROM_OPTICAL for pose in elsewhere)
    pictures = (renderer.render(window, level)[0].clip(0, 255).astype(np.uint8) for level in levels)
    picture = max(pictures, key=lambda picture: abs(np.diff(picture.astype(int))).sum())
    scene.signs.append(facing(view)._replace(texture=scene.paint(picture), glows=True))


def play_screen(grey: Array, renderer: Renderer, canvas: Camera, share: float, elsewhere: Pose) -> None:
    """Fill the middle of the picture with the view from `elsewhere`, as a screen would that travels with the camera."""
    width, height = (max(32, round(side * share**0.5)) for side in (canvas.width, canvas.height))
    left, top = (canvas.width - width) // 2, (canvas.height - height) // 2
    middle = replace(canvas, width=width, height=height, cx=canvas.cx - left, cy=canvas.cy - top)
    grey[top : top + height, left : left + width] = renderer.render(middle, elsewhere)[0]


def _prominence(points: Array, views: Pose) -> Array:
    """For each point, the image area of a small thing there, summed over the views. What may hide it is ignored."""
    total = np.zeros(len(points))
    for view in views[:: len(views) // 50 + 1]:
        x, y, z = ((points - view[:3, 3]) @ view[:3, :3]).T
        total += (np.maximum(abs(x), abs(y)) < 0.6 * z) / np.maximum(z, 1) ** 2
    return total


def _slid(box: Box, metres: float, yaw: float) -> Box:
    x, y, z = box.centre
    return box._replace(centre=(x + metres * np.cos(yaw), y + metres * np.sin(yaw), z))


def _inside(box: Box, points: Array, margin: float = 0.0) -> Array:
    offsets = points - box.centre
    along = (offsets[:, 0] + 1j * offsets[:, 1]) * np.exp(-1j * box.yaw)
    return np.asarray((abs(np.column_stack([along.real, along.imag, offsets[:, 2]])) <= np.divide(box.size, 2) + margin).all(1))
