"""The three kinds of site. A site depends on its seed, layout and size alone."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.random import Generator

from posefusion_ros.simulation import textures
from posefusion_ros.simulation.renderer import Box
from posefusion_ros.simulation.scene import PLAIN, Scene

PILLAR_DEPTH = 0.35


@dataclass(frozen=True)
class Line:
    """A place to build along: boxes are given by how far along it, how far to its left and how high they start."""

    x: float
    y: float
    yaw: float
    length: float

    def box(self, start: tuple[float, ...], size: tuple[float, ...], texture: int, albedo: float = 1.0) -> Box:
        along, left, up = (corner + side / 2 for corner, side in zip(start, size, strict=True))
        cos, sin = np.cos(self.yaw), np.sin(self.yaw)
        return Box((self.x + cos * along - sin * left, self.y + sin * along + cos * left, up), size, texture, albedo, self.yaw)


class Racking:
    """One make of rack and the cartons that a site keeps on it."""

    def __init__(self, scene: Scene, rng: Generator, kinds: int) -> None:
        self._scene, self._rng = scene, rng
        self.bay, self.depth, self._pitch, self._fill = rng.uniform((1.9, 0.8, 0.9, 0.65), (3.0, 1.15, 1.5, 0.95))
        self._levels = int(min(rng.integers(3, 6), (scene.height - 0.9) // self._pitch))
        self._post, self._beam = rng.uniform(0.15, 0.45), rng.uniform(0.35, 0.85)
        self._slots = max(2, round(self.bay / rng.uniform(0.7, 1.1)))
        space = np.array([(self.bay - 0.1) / self._slots, self.depth, self._pitch - 0.15])
        self._kinds = [(scene.paint(textures.carton(rng)), rng.uniform(0.5, 0.93, 3) * space) for _ in range(kinds)]

    def build(self, line: Line, along: float, left: float, bays: int) -> None:
        fixtures, rng, slot = self._scene.fixtures, self._rng, (self.bay - 0.1) / self._slots
        space = (bays * self.bay + 0.1, self.depth, self._levels * self._pitch)
        self._scene.racks.append(line.box((along - 0.05, left, 0), space, PLAIN))
        for side in (left, left + self.depth - 0.08):
            for post in along + self.bay * np.arange(bays + 1):
                fixtures.append(line.box((post - 0.04, side, 0), (0.08, 0.08, self._levels * self._pitch), PLAIN, self._post))
            for level in range(self._levels):
                start = (along, side + 0.01, 0.05 + level * self._pitch)
                fixtures.append(line.box(start, (bays * self.bay, 0.06, 0.1), PLAIN, self._beam))
        for bay, level, place in np.ndindex(bays, self._levels, self._slots):
            if rng.random() < self._fill:
                texture, size = self._kinds[rng.integers(len(self._kinds))]
                x = along + bay * self.bay + 0.05 + place * slot + rng.uniform(0, slot - size[0])
                start = (x, left + rng.uniform(0, self.depth - size[1]), 0.152 + level * self._pitch)
                self._scene.stock.append(line.box(start, tuple(size), texture, rng.uniform(0.85, 1.1)))


def build_scene(site_seed: int, layout: str, size: float) -> Scene:
    """The caller's own copy to change, but for the textures' pixels, which are shared."""
    scene = _built(site_seed, layout, size)
    return replace(scene, **{name: copy(value) for name, value in vars(scene).items()})


@lru_cache(maxsize=2)  # Painting a site takes as long as rendering dozens of frames.
def _built(site_seed: int, layout: str, size: float) -> Scene:
    build = {"hall": _hall, "aisles": _aisles, "room": _room}[layout]
    rng = np.random.default_rng([site_seed, *layout.encode()])
    scene = build(rng, size)
    scene.light *= rng.uniform(0.85, 1.15)
    scene.vary_light(rng, rng.uniform(0.05, 0.25))
    return scene


def _hall(rng: Generator, size: float) -> Scene:
    usual = rng.uniform(22, 46)
    length = size or usual
    scene = Scene(length, length * rng.uniform(0.66, 0.8), rng.uniform(4.2, 5.5) + length * rng.uniform(0.02, 0.1))
    _warehouse(scene, rng)
    racking = Racking(scene, rng, kinds=int(rng.integers(60, 140)))
    inset = PILLAR_DEPTH + 0.1 + racking.depth
    # One wall is mostly bare, so that some views hold only what repeats.
    for wall, share in zip(_walls(scene), rng.permutation([rng.uniform(0.2, 0.45), *rng.uniform(0.6, 1.1, 3)]), strict=True):
        room = wall.length - 2 * inset - 0.2
        bays = max(1, int(min(share, 1) * room / racking.bay))
        start = inset + 0.1 + rng.uniform(0, room - bays * racking.bay)
        racking.build(wall, start, PILLAR_DEPTH + 0.1, bays)
        for along in np.arange(inset, wall.length - inset - 1, 1.1):
            if not start - 1.1 < along < start + bays * racking.bay + 0.1 and rng.random() < 0.25:
                crate = tuple(rng.uniform((0.5, 0.5, 0.4), (1.0, 0.8, 1.4)))
                scene.stock.append(wall.box((along, PILLAR_DEPTH + 0.1, 0), crate, scene.paint(textures.carton(rng))))
    _clear_middle(scene, inset + 0.04 * length)
    return scene


def _aisles(rng: Generator, size: float) -> Scene:
    usual = rng.uniform(18, 30)
    scene = Scene(size or usual, 0, rng.uniform(5, 8))
    racking = Racking(scene, rng, kinds=int(rng.integers(5, 12)))
    count, aisle = int(rng.integers(3, 6)), rng.uniform(2.6, 3.4)
    count += int(max(scene.length - 60, 0) / 4.5)  # A large site grows in both directions.
    scene.twin_pitch = aisle + 2 * racking.depth + 0.1
    scene.width = count * scene.twin_pitch + 2 * PILLAR_DEPTH
    _warehouse(scene, rng)
    bays = int((scene.length - 2 * (PILLAR_DEPTH + 2.8)) / racking.bay)
    rack_end, wall_x, wall_y = bays * racking.bay / 2 + 0.05, scene.length / 2 - PILLAR_DEPTH, scene.width / 2 - PILLAR_DEPTH
    for middle in (np.arange(count) - (count - 1) / 2) * scene.twin_pitch:
        for left in (aisle / 2, -aisle / 2 - racking.depth):
            racking.build(Line(0, middle, 0, 0), 0.05 - rack_end, left, bays)
        scene.floors.append((-wall_x, middle - aisle / 2, wall_x, middle + aisle / 2))
    scene.floors += [(-wall_x, -wall_y, -rack_end, wall_y), (rack_end, -wall_y, wall_x, wall_y)]
    return scene


def _room(rng: Generator, size: float) -> Scene:
    usual = rng.uniform(3.8, 5)
    length = size or usual
    scene = Scene(length, length * rng.uniform(0.8, 0.95), rng.uniform(2.7, 3.1), scale=0.25)
    _shell(scene, rng, floor_tile=rng.uniform(1.5, 3), wall_tile=2.5, wall_seams=(0, 0))
    covers = [scene.paint((textures.poster if rng.random() < 0.75 else textures.carton)(rng)) for _ in range(90)]
    wood, deep = scene.paint(textures.surface(rng, 512, rng.uniform(3, 14), stains=60)), rng.uniform(0.6, 0.8)
    for wall in _walls(scene):
        top, span = rng.uniform(0.65, 0.85), wall.length - deep
        desk = wall.box((0, 0, top - 0.04), (span, deep, 0.04), wood, rng.uniform(0.5, 1.1))
        scene.fixtures.append(desk._replace(tile=1.2))
        for leg in np.linspace(0.05, span - 0.1, 4):
            scene.fixtures.append(wall.box((leg, deep - 0.1, 0), (0.05, 0.05, top - 0.04), PLAIN, 0.2))
        shelf = rng.uniform(1.3, 1.7)
        scene.fixtures.append(wall.box((0.3, 0, shelf - 0.03), (span / 2, 0.28, 0.03), PLAIN, rng.uniform(0.2, 0.8)))
        # Each is the height, the length and the depth of a place for things, then how many stand there and how large.
        for up, long, room, count, largest in (
            (top, span, deep, rng.uniform(8, 15) * span, 0.3),
            (shelf, span / 2 + 0.3, 0.28, 4 * span, 0.19),
            (0, span, deep, span, 0.42),
        ):
            for _ in range(int(count)):
                wide, thick, high = rng.uniform(0.2, 1, 3) * largest
                high *= rng.choice([0.05, 1, 1.3])
                reach = np.hypot(wide, thick) / 2
                start = (rng.uniform(0.3, long - wide), rng.uniform(reach, room - reach) - thick / 2, up)
                thing = wall.box(start, (wide, thick, high), int(rng.choice(covers)))
                scene.stock.append(thing._replace(yaw=rng.uniform(0, 2 * np.pi)))
        _signs(scene, rng, wall, int(rng.integers(4, 10)), heights=(0.85, 1.7), sizes=(0.25, 0.7))
    _clear_middle(scene, deep + 0.1)
    return scene


def _walls(scene: Scene) -> Iterator[Line]:
    """Anticlockwise, so that the inside is to the left of each."""
    x, y = scene.length / 2, scene.width / 2
    for turn, corner in enumerate([(-x, -y), (x, -y), (x, y), (-x, y)]):
        yield Line(*corner, turn * np.pi / 2, scene.width if turn % 2 else scene.length)


def _clear_middle(scene: Scene, inset: float) -> None:
    x, y = scene.length / 2 - inset, scene.width / 2 - inset
    scene.floors.append((-x, -y, x, y))


def _shell(scene: Scene, rng: Generator, floor_tile: float, wall_tile: float, wall_seams: tuple[int, int]) -> None:
    joints = int(rng.integers(0, 3))
    floor = scene.paint(textures.surface(rng, 1024, rng.uniform(3, 11), (joints, joints), int(rng.integers(0, 400))))
    plaster, albedo = scene.paint(textures.surface(rng, 512, rng.uniform(1, 4), wall_seams)), rng.uniform(0.7, 1.15)
    # The slabs overlap at the corners, so that no sample slips between them.
    slab = (scene.length + 0.2, scene.width + 0.2, 0.2)
    scene.fixtures.append(Box((0, 0, -0.1), slab, floor, rng.uniform(0.35, 0.75), tile=floor_tile))
    scene.fixtures.append(Box((0, 0, scene.height + 0.1), slab, PLAIN, rng.uniform(0.4, 0.9)))
    for wall in _walls(scene):
        box = wall.box((-0.1, -0.2, -0.1), (wall.length + 0.2, 0.2, scene.height + 0.2), plaster, albedo)
        scene.fixtures.append(box._replace(tile=wall_tile))


def _warehouse(scene: Scene, rng: Generator) -> None:
    """The building, where nearly everything repeats."""
    pitch, pillar, steel = rng.uniform((3.2, 0.25, 0.2), (7.0, 0.6, 0.6))
    _shell(scene, rng, rng.uniform(6, 11), pitch, (int(rng.integers(0, 4)), int(rng.integers(0, 5))))
    glass, daylight = scene.paint(textures.window(rng)), rng.choice([rng.uniform(0.25, 0.5), rng.uniform(0.85, 1)])
    share, tall, drop, per_bay = *rng.uniform((0.5, 0.6, 0.6), (0.85, 1.4, 1.1)), int(rng.integers(1, 4))
    for wall in _walls(scene):
        bays = max(2, round(wall.length / pitch))
        bay = wall.length / bays
        for along in bay * np.arange(bays):
            scene.fixtures.append(wall.box((along - pillar / 2, 0, 0), (pillar, PILLAR_DEPTH, scene.height), PLAIN, steel + 0.1))
            slot = (bay - pillar) / per_bay
            for middle in along + pillar / 2 + slot * (np.arange(per_bay) + 0.5):
                start = (middle - share * slot / 2, 0, scene.height - drop - tall)
                scene.fixtures.append(wall.box(start, (share * slot, 0.01, tall), glass, daylight)._replace(glows=True))
        _signs(scene, rng, wall, 1 + int(rng.poisson(wall.length / 14)), heights=(0.9, 2.0), sizes=(0.5, 1.2))
    beams, lamps = round(scene.length / rng.uniform(2.5, 6)), max(2, round(scene.width / rng.uniform(3, 7)))
    girder, lamp = (rng.uniform(0.15, 0.4), scene.width, rng.uniform(0.3, 0.6)), (*rng.uniform((0.15, 0.4), (0.5, 1.6)), 0.08)
    for x in (np.arange(beams) / beams - 0.5) * scene.length:
        scene.fixtures.append(Box((x, 0, scene.height - girder[2] / 2), girder, PLAIN, steel))
        for y in ((np.arange(lamps) + 0.5) / lamps - 0.5) * scene.width:
            scene.fixtures.append(Box((x + scene.length / beams / 2, y, scene.height - 0.6), lamp, PLAIN, glows=True))


def _signs(
    scene: Scene, rng: Generator, wall: Line, count: int, heights: tuple[float, float], sizes: tuple[float, float]
) -> None:
    for index in range(count):
        wide, high = rng.uniform(*sizes, 2)
        start = (rng.uniform(0.3, wall.length - wide - 0.3), 0, rng.uniform(*heights))
        # No two are equally thick, so that where they overlap one is in front.
        scene.signs.append(wall.box(start, (wide, 0.012 + 0.002 * index, high), scene.paint(textures.poster(rng))))
