"""Routes over the clear floor, as rows of x, y and heading every `TICK` seconds."""

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d

from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.pose import Array
from posefusion_ros.simulation.scene import Scene

TICK = 0.02
EASING = 0.2
"""Seconds over which speed and turn rate change."""
CANDIDATES = 40
TOUR_RADIUS = 1.1
LONGEST_RUN = 10.0
HEADING_BINS = 8
NO_ROOM = "the simulated robot has no room to move; give a larger size, fewer absorbers or a smaller mount_x and mount_y"


class Planner:
    """Joins legs, each a turn and then a straight run to a goal.

    Goals are random. A survey first tours the site in both directions, and then picks the goals that show it most that is new.
    """

    def __init__(self, scene: Scene, rng: Generator, obstacles: Array, overhang: float, motion: str, speed: float) -> None:
        """`overhang` is how far from the route the camera can be."""
        self._scene, self._rng, self._motion, self._speed = scene, rng, motion, speed * scene.scale
        grow = np.array([-1, -1, 1, 1])
        self._floors = np.array(scene.floors) - grow * (0.45 * scene.scale**0.5 + overhang)
        self._obstacles = obstacles + grow * (0.3 * scene.scale**0.5 + overhang)
        if (self._floors[:, :2] >= self._floors[:, 2:]).any():
            raise PosefusionError(NO_ROOM)
        # Goals are drawn from every floor and every junction of two, or a route would seldom find its way round a corner.
        first, second = (self._floors[index] for index in np.triu_indices(len(self._floors)))
        shared = np.hstack([np.maximum(first, second)[:, :2], np.minimum(first, second)[:, 2:]])
        self._goal_areas = shared[(shared[:, :2] < shared[:, 2:]).all(axis=1)]
        self._cell = max(2.5 * scene.scale, 0 if scene.twin_pitch else scene.length / 7)
        cells = int(scene.extent / self._cell) + 1
        self._visits = np.zeros((cells, cells, HEADING_BINS))
        self._tour = self._plan_tour() if motion == "survey" else []

    def _plan_tour(self) -> list[Array]:
        """Rows of x, y and heading: through each aisle and back, or round an open floor and the other way round its middle."""
        least, most = self._floors[:, :2], self._floors[:, 2:]
        middles = (least + most) / 2
        if self._scene.twin_pitch:
            ends = middles[-2:, 0]
            corners = [(x, y) for aisle, y in enumerate(middles[:-2, 1]) for x in ends[:: -1 if aisle % 2 else 1]]
            corners += corners[-2::-1]
        else:
            x, y = most[0] * self._rng.uniform(0.8, 0.92, 2)
            corners = [(-x, -y), (x, -y), (x, y), (-x, y), (-x, -0.6 * y)]
            corners += [(0.6 * x * i, 0.6 * y * j) for i, j in ((1, 1), (1, -1), (-1, -1), (-1, 1), (1, 1))]
        path = np.array(corners) * self._rng.choice([-1, 1], 2)
        headings = np.arctan2(*np.diff(path, axis=0).T[::-1])
        # Each leg stops short of its corner, to leave room for the turn.
        goals = path[1:] - TOUR_RADIUS * self._scene.scale * _direction(headings)
        return [np.append(path[0], headings[0]), *np.column_stack([goals, headings])]

    def start(self, away_from: Array | None = None) -> Array:
        """A place to begin. After a kidnap it is far from the last one: the same spot in a twin aisle, if there is one."""
        places = np.column_stack([self._goals(200), self._rng.uniform(-np.pi, np.pi, 200)])
        if self._tour and away_from is None:
            places[0] = self._tour.pop(0)
        places = places[self._clear(places)]
        if not len(places):
            raise PosefusionError(NO_ROOM)
        places = np.array([place for place in places if self._can_go_on(place)] or places)
        if away_from is None:
            return np.asarray(places[0])
        twins = away_from + np.outer(self._rng.permutation([-2, -1, 1, 2]), (0, self._scene.twin_pitch, 0))
        if self._scene.twin_pitch and self._clear(twins).any():
            return np.asarray(twins[self._clear(twins)][0])
        distances = np.linalg.norm(places[:, :2] - away_from[:2], axis=1)
        return np.asarray(places[distances >= distances.max() / 2][0])

    def route(self, start: Array, ticks: int) -> Array:
        lead = round(4 * EASING / TICK)
        legs, planned = [start[None]], 1
        while planned < ticks + lead:
            legs.append(self._next_leg(legs[-1][-1]))
            self._visits[self._bins(legs[-1])] += 1
            if self._motion in ("robot", "handheld") and self._rng.random() < 0.25:
                legs[-1] = np.pad(legs[-1], ((0, round(self._rng.uniform(0.8, 2) / TICK)), (0, 0)), "edge")
            planned += len(legs[-1])
        # Mirrored through its start, the route is at full speed from the first tick.
        padded = np.pad(np.vstack(legs), ((lead, 0), (0, 0)), "reflect", reflect_type="odd")
        return np.asarray(gaussian_filter1d(padded, EASING / TICK, axis=0)[lead : lead + ticks])

    def _next_leg(self, start: Array) -> Array:
        rng, pace = self._rng, self._speed
        while self._tour:  # A goal that can't be reached is left out.
            goal = self._tour.pop(0)[:2]
            for share in (1, 0.5, 0):
                leg = self._leg(start, goal, share * TOUR_RADIUS * self._scene.scale, pace)
                if leg is not None and self._clear(leg).all():
                    return leg
        if self._motion in ("robot", "handheld"):
            pace *= rng.uniform(0.75, 1.2)
        on_the_spot = self._motion in ("robot", "handheld") and rng.random() < 0.3
        widest = rng.uniform(0.9, 1.6) * self._scene.scale
        for radius in [0] * 10 if on_the_spot else [widest, widest, widest / 2, widest / 2, widest / 4] + [0] * 10:
            legs = []
            for goal in self._goals(CANDIDATES):
                if not self._scene.twin_pitch:
                    goal += (start[:2] - goal) * max(0, 1 - LONGEST_RUN / float(np.linalg.norm(goal - start[:2])))
                leg = self._leg(start, goal, radius, pace)
                if leg is not None and self._clear(leg).all() and (not radius or self._can_go_on(leg[-1])):
                    # Among aisles a route with no taste for the new would stay in the corridors that cross them.
                    if self._motion != "survey" and not self._scene.twin_pitch:
                        return leg
                    legs.append(leg)
            if legs:
                return max(legs, key=self._novelty)
        raise PosefusionError(NO_ROOM)

    def _novelty(self, leg: Array) -> float:
        x, y, heading = self._bins(leg)
        return float(np.mean(1 / (1 + self._visits[x, y].sum(axis=1) + 4 * self._visits[x, y, heading])))

    def _leg(self, start: Array, goal: Array, radius: float, pace: float) -> Array | None:
        heading = start[2]
        side = 1 if _direction(heading + np.pi / 2) @ (goal - start[:2]) > 0 else -1
        centre = start[:2] + side * radius * _direction(heading + np.pi / 2)
        dx, dy = goal - centre
        if dx**2 + dy**2 < radius**2 + (0.5 * self._scene.scale) ** 2:
            return None
        run = np.sqrt(dx**2 + dy**2 - radius**2)
        turn = (side * (np.arctan2(dy, dx) - heading) + np.arctan2(radius, run)) % (2 * np.pi)
        turn_rate = {"survey": 0.7, "robot": 0.9, "handheld": 2.2, "steady": np.inf if radius else 0.9}[self._motion]
        turn_rate = min(turn_rate, pace / radius) if radius else turn_rate
        turning = turn / turn_rate
        times = np.arange(TICK, turning + run / pace + TICK, TICK)
        headings = heading + side * turn_rate * np.minimum(times, turning)
        driven = pace * np.maximum(times - turning, 0)[:, None]
        return np.column_stack(
            [centre - side * radius * _direction(headings + np.pi / 2) + driven * _direction(headings), headings]
        )

    def _can_go_on(self, end: Array) -> bool:
        """Whether there is room ahead to turn away without stopping."""
        ahead = end[:2] + 0.7 * self._scene.scale * _direction(end[2] + np.array([-0.6, 0, 0.6]))
        return bool(self._clear(ahead).all())

    def _goals(self, count: int) -> Array:
        areas = self._goal_areas[self._rng.integers(len(self._goal_areas), size=count)]
        return self._rng.uniform(areas[:, :2], areas[:, 2:])

    def _clear(self, places: Array) -> Array:
        return np.asarray(_within(places, self._floors) & ~_within(places, self._obstacles))

    def _bins(self, leg: Array) -> tuple[Array, Array, Array]:
        x, y = ((leg[:, :2] + self._scene.extent / 2) / self._cell).astype(int).T
        return x, y, (leg[:, 2] / (2 * np.pi) * HEADING_BINS).round().astype(int) % HEADING_BINS


def _direction(headings: Array | float) -> Array:
    return np.array([np.cos(headings), np.sin(headings)]).T


def _within(places: Array, rectangles: Array) -> Array:
    x, y = places[:, 0], places[:, 1]
    left, bottom, right, top = rectangles.T[..., None]
    return np.asarray(((x >= left) & (x <= right) & (y >= bottom) & (y <= top)).any(axis=0))
