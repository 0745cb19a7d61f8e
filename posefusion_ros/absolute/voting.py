"""Where on the floor a camera stands, given its height and tilt.

A match then fixes the range to its point, and so a spot on the floor for each heading. The few right matches among
thousands of wrong ones all vote for the same spot, where random sampling would seldom draw three of them together.
"""

from collections.abc import Iterator

import numpy as np

from posefusion_ros.geometry.pose import Array, Pose, from_step, invert, make_pose, transform
from posefusion_ros.mapping.places import Places
from posefusion_ros.mapping.site import Site

HEADINGS = 72
HEADINGS_ROUND_POINT = np.arange(-9, 10)
"""A point is recognized from this many headings either side of the one that it was mapped from."""
CELL = 0.06
"""As a share of the scene's depth."""
MAX_RANGE_CHANGE = 2.2
MIN_SLOPE = 0.04
"""Nearer to the horizon, a ray says nothing about range."""
SPOTS = 6
LOOSE_ERROR = np.array([0.05, 0.03])
"""Across and down the plane z = 1, between a spot's pose and the true one."""
_TALLIES = 2**19 - 1
_NEIGHBOURS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])


class FloorVote:
    def __init__(self, site: Site, places: Places) -> None:
        self._level_from_map = make_pose(places.map_from_level.T, np.zeros(3)) @ make_pose(np.eye(3), -site.keyframes[0, :3, 3])
        self._points, self._cell = transform(self._level_from_map, site.feature_points), CELL * site.depth
        witnesses, centres = site.features_seen.T, transform(self._level_from_map, site.keyframes[:, :3, 3])
        x, y, _ = (self._points - witnesses @ centres / np.maximum(witnesses @ np.ones((len(centres), 1)), 1)).T
        self._ranges, self._bearings = np.hypot(x, y), np.arctan2(y, x)

    def groups(self, stance: Pose, seen: Array, points: Array, weights: Array) -> Iterator[Array]:
        """For each of the likeliest spots, which matches fit it loosely. Of `stance` only the height and tilt count."""
        stance = self._level_from_map @ stance
        rays = np.column_stack([seen, np.ones(len(seen))]) @ stance[:3, :3].T
        bearings, slopes = np.arctan2(rays[:, 1], rays[:, 0]), rays[:, 2] / np.hypot(rays[:, 0], rays[:, 1])
        ranges = (self._points[points, 2] - stance[2, 3]) / np.where(np.abs(slopes) > MIN_SLOPE, slopes, np.inf)
        change = ranges / (self._ranges[points] + 1e-9)
        voters = np.flatnonzero((change > 1 / MAX_RANGE_CHANGE) & (change < MAX_RANGE_CHANGE))
        if not len(voters):
            return
        step = 2 * np.pi / HEADINGS
        headings = np.round((self._bearings[points] - bearings)[voters, None] / step).astype(int) + HEADINGS_ROUND_POINT
        towards = headings * step + bearings[voters, None]
        spots = self._points[points[voters], None, :2] - ranges[voters, None, None] * np.dstack(
            [np.cos(towards), np.sin(towards)]
        )
        votes = np.dstack([np.floor(spots / self._cell).astype(int), headings % HEADINGS]).reshape(-1, 3)
        for x, y, heading in _peaks(votes, weights[voters].repeat(len(HEADINGS_ROUND_POINT))):
            turn = from_step(np.array([0, 0, 0, 0, 0, heading * step]))
            pose = make_pose(turn[:3, :3] @ stance[:3, :3], [x * self._cell, y * self._cell, stance[2, 3]])
            local = transform(invert(pose), self._points[points])
            depths = local[:, 2:].clip(min=1e-3)
            reach = LOOSE_ERROR + self._cell / depths * np.column_stack([np.ones(len(slopes)), np.abs(slopes)])
            yield np.flatnonzero((local[:, 2] > 0) & (np.abs(local[:, :2] / depths - seen) < reach).all(1))


def _peaks(votes: Array, weights: Array) -> Iterator[Array]:
    """The grid's corners with the most votes in the four cells around them. The grid is hashed, so any site fits."""
    corners = (votes[:, None] + np.pad(_NEIGHBOURS, ((0, 0), (0, 1)))).reshape(-1, 3)
    keys = corners @ (7_919 * HEADINGS, HEADINGS, 1) % _TALLIES
    tallies = np.bincount(keys, weights.repeat(len(_NEIGHBOURS)))[keys]
    leading = np.argpartition(-tallies, min(len(tallies) - 1, 6000))[:6000]
    corners, tallies = corners[leading], tallies[leading]
    for _ in range(SPOTS):
        if tallies.max() > 0:
            yield (peak := corners[tallies.argmax()])
            apart = np.abs(corners - peak)
            tallies[(apart[:, :2] <= 1).all(1) & ((apart[:, 2] + 1) % HEADINGS <= 2)] = 0
