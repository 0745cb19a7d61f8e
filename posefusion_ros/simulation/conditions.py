"""How a site differs on the day of a drive."""

import numpy as np
from numpy.random import Generator

from posefusion_ros.geometry.pose import Array
from posefusion_ros.simulation import textures
from posefusion_ros.simulation.renderer import Box
from posefusion_ros.simulation.scene import PLAIN, Scene

STEP = 0.05
"""Seconds between the steps of moving objects."""


def change_stock(scene: Scene, rng: Generator, share: float) -> None:
    """Take away a quarter of that share, and put something else in the place of the rest."""
    kinds = sorted({box.texture for box in scene.stock})
    changed = set(rng.permutation(len(scene.stock))[: round(share * len(scene.stock))].tolist())
    stock = []
    for index, box in enumerate(scene.stock):
        if index not in changed:
            stock.append(box)
        elif rng.random() < 0.75:
            size = box.size * rng.uniform(0.7, 1, 3)
            centre = (*box.centre[:2], box.centre[2] - (box.size[2] - size[2]) / 2)
            texture = kinds[(kinds.index(box.texture) + rng.integers(1, len(kinds))) % len(kinds)]
            stock.append(box._replace(centre=centre, size=tuple(size), texture=texture))
    scene.stock = stock


def furnish_anew(scene: Scene, rng: Generator) -> None:
    """Make it another site of the same build: only the stains, the signs and the stock tell the two apart."""
    for surface in {box.texture for box in scene.fixtures if box.tile}:
        scene.textures[surface] = scene.textures[surface][::-1, ::-1].copy()
    change_stock(scene, rng, 1)
    cartons = {kind: scene.paint(textures.carton(rng)) for kind in sorted({box.texture for box in scene.stock})}
    scene.stock = [box._replace(texture=cartons[box.texture]) for box in scene.stock]
    scene.signs = [
        box._replace(centre=(*box.centre[:2], box.centre[2] * rng.uniform(0.8, 1.4)), texture=scene.paint(textures.poster(rng)))
        for box in scene.signs
    ]


def place_absorbers(scene: Scene, rng: Generator, count: int) -> Array:
    """Stand black walls on the clear floor and return their footprints. In an aisle they stand along a rack."""
    footprints = np.empty((count, 4))
    for footprint in footprints:
        least, most = np.reshape(scene.floors[rng.integers(len(scene.floors))], (2, 2))
        room = most - least
        narrow = scene.twin_pitch > 0
        along = int(room.argmax() if narrow else rng.integers(2))
        size = np.full(2, 0.15 * scene.scale)
        size[along] = min(rng.uniform(2.5, 5) * scene.scale, 0.4 * room[along])
        place = rng.random(2)
        if narrow:
            place[1 - along] = place[1 - along].round()
        footprint[:2] = least + place * (room - size)
        footprint[2:] = footprint[:2] + size
        high = min(rng.uniform(2.2, 3), scene.height - 0.8)
        scene.fixtures.append(Box((*(footprint[:2] + size / 2), high / 2), (*size, high), PLAIN, 0.02))
    return footprints


def place_hoarding(scene: Scene, height: float) -> None:
    """Stand black walls round an open floor, or over the racks between aisles, so that only the floor and the roof show."""
    if scene.twin_pitch:
        walls = [(rack.centre[:2], np.add(rack.size[:2], 0.04)) for rack in scene.racks]
    else:
        least, most = np.reshape(scene.floors[0], (2, 2))
        (x, y), (length, width) = (least + most) / 2, most - least
        walls = [((x, side), (length, 0.04)) for side in (least[1], most[1])]
        walls += [((side, y), (0.04, width)) for side in (least[0], most[0])]
    scene.fixtures += [Box((*centre, height / 2), (*size, height), PLAIN, 0.02) for centre, size in walls]


def place_objects(scene: Scene, rng: Generator, count: int) -> Array:
    """Stand crates on the clear floor and return their footprints."""
    footprints = np.empty((count, 4))
    for footprint in footprints:
        least, most = np.reshape(scene.floors[rng.integers(len(scene.floors))], (2, 2))
        size = rng.uniform((0.3, 0.3, 0.3), (0.9, 0.9, 1.3)) * (scene.scale, scene.scale, 1)
        footprint[:2] = rng.uniform(least, most - size[:2])
        footprint[2:] = footprint[:2] + size[:2]
        scene.fixtures.append(Box((*(footprint[:2] + size[:2] / 2), size[2] / 2), tuple(size), scene.paint(textures.carton(rng))))
    return footprints


def place_labyrinth(scene: Scene, rng: Generator) -> Array:
    """Stand two nested Ls of low walls on the open floor, with a corridor between them, and return their footprints."""
    most = np.array(scene.floors[0][2:])
    corner, thick, corridor = most * rng.uniform(-0.5, -0.3, 2), 0.1 * scene.scale, min(2.2 * scene.scale, 0.5 * most.min())
    footprints = []
    for x, y in (corner, corner + corridor):
        footprints += [(x, y, 0.4 * most[0], y + thick), (x, y + thick, x + thick, 0.4 * most[1])]
    for left, near, right, far in footprints:
        centre, size = ((left + right) / 2, (near + far) / 2, 0.6), (right - left, far - near, 1.2)
        scene.fixtures.append(Box(centre, size, PLAIN, rng.uniform(0.4, 0.8)))
    return np.array(footprints)


class Traffic:
    """Objects that shuttle across the clear floor and give way to the camera, though not to anything else."""

    def __init__(self, scene: Scene, rng: Generator, count: int, camera_track: Array) -> None:
        """`camera_track` is the camera's x and y every `STEP` seconds."""
        sizes = rng.uniform((0.4, 0.4, 1.2), (1.0, 0.8, 2.0), (count, 3)) * (scene.scale**0.5, scene.scale**0.5, 1)
        self._boxes = [Box((0, 0, 0), tuple(size), scene.paint(textures.poster(rng)), yaw=rng.uniform(0, 3)) for size in sizes]
        self._berths = np.hypot(sizes[:, :1], sizes[:, 1:2]) / 2 + 0.5 * scene.scale**0.5
        floors = np.array(scene.floors)[rng.integers(len(scene.floors), size=count)]
        strides = rng.uniform(0.4, 1.3, (count, 1)) * scene.scale * STEP
        places, goals = rng.uniform(floors[:, :2], floors[:, 2:], (2, count, 2))
        self._tracks = np.empty((len(camera_track), count, 2))
        for step, camera in enumerate(camera_track if count else ()):
            distances = np.linalg.norm(goals - places, axis=1, keepdims=True)
            places = self._give_way(places + (goals - places) * strides / np.maximum(distances, strides), camera)
            goals = np.where(distances < strides, rng.uniform(floors[:, :2], floors[:, 2:]), goals)
            self._tracks[step] = places

    def boxes(self, seconds: float, camera: Array) -> list[Box]:
        step, share = divmod(min(max(seconds / STEP, 0), len(self._tracks) - 1.001), 1)
        places = self._give_way((1 - share) * self._tracks[int(step)] + share * self._tracks[int(step) + 1], camera)
        return [box._replace(centre=(x, y, box.size[2] / 2)) for box, (x, y) in zip(self._boxes, places, strict=True)]

    def _give_way(self, places: Array, camera: Array) -> Array:
        away = places - camera
        return np.asarray(camera + away * np.maximum(1, self._berths / np.linalg.norm(away, axis=1, keepdims=True)))
