"""Patches that look alike and lie at one height in different parts of a site, and the symmetries that they reveal."""

from collections.abc import Iterator

import numpy as np

from posefusion_ros.geometry.pose import Array, Pose, invert, make_pose
from posefusion_ros.geometry.projection import unit
from posefusion_ros.mapping.places import Places
from posefusion_ros.mapping.site import Site

SAME_HEIGHT, ELSEWHERE, SAME_SHIFT = 0.005, 0.06, 0.015
"""As shares of the scene's depth."""
TWIN_LIKENESS = 0.9
MOST_COMPARED = 8000
"""Of the patches at one height. What is structure has twins even in a sample."""
MOST_VOTERS = 300


class Twins:
    def __init__(self, site: Site, places: Places) -> None:
        self._map_from_level, self._depth = make_pose(places.map_from_level, site.keyframes[0, :3, 3]), site.depth
        self._points = ((site.patches.points - site.keyframes[0, :3, 3]) @ places.map_from_level / site.depth).astype(np.float32)
        self._layers = np.floor(self._points[:, 2] / SAME_HEIGHT).astype(int)
        self._by_height = np.argsort(self._points[:, 2], kind="stable")
        self._heights = self._points[self._by_height, 2]
        coarse = site.patches.pictures[self._by_height, 1:-1:2, 1:-1:2].reshape(-1, 36).astype(np.float32)
        self._looks, self._ranks = unit(coarse - coarse.mean(1, keepdims=True)), np.argsort(self._by_height)
        self._best_likeness = np.full(len(site.patches), np.nan)

    def looks(self, index: Array) -> Array:
        """Vectors whose products are the patches' likenesses."""
        return np.asarray(self._looks[self._ranks[index]])

    def best_likeness(self, index: Array) -> Array:
        """Of each patch to any twin, or 0. Worked out when first needed, so that a large site opens quickly."""
        unknown = index[np.isnan(self._best_likeness[index])]
        self._best_likeness[unknown] = 0
        for patches, _, likeness in self._pairs(unknown):
            np.maximum.at(self._best_likeness, patches, likeness)
        return np.asarray(self._best_likeness[index])

    def symmetries(self, index: Array) -> Iterator[Pose]:
        """The half turn and the shift that carry most of these patches onto twins."""
        pairs = [(patches, twins) for patches, twins, _ in self._pairs(index[:: len(index) // MOST_VOTERS + 1])]
        patches, twins = np.hstack([np.empty((2, 0), int), *map(np.array, pairs)])
        for sign in (-1, 1) if len(patches) else ():
            shifts = self._points[twins, :2] - sign * self._points[patches, :2]
            cells = np.floor(shifts / SAME_SHIFT).astype(int) @ (2**20, 1)
            # A patch votes once for a cell, however many pictures its twin has.
            voted, counts = np.unique(np.unique(cells * 2**24 + patches) // 2**24, return_counts=True)
            middle = shifts[cells == voted[counts.argmax()]].mean(0)
            shift = np.median(shifts[(np.abs(shifts - middle) <= SAME_SHIFT).all(1)], axis=0)
            move = make_pose(np.diag([sign, sign, 1]), [*shift * self._depth, 0])
            yield self._map_from_level @ move @ invert(self._map_from_level)

    def _pairs(self, index: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Patches, their twins and the likenesses, a layer of the site at a time."""
        for layer in np.unique(self._layers[index]):
            asked = index[self._layers[index] == layer]
            start, stop = np.searchsorted(self._heights, (SAME_HEIGHT * (layer + np.array([-1, 2]))).astype(np.float32))
            stride = (stop - start) // MOST_COMPARED + 1
            likeness = self.looks(asked) @ self._looks[start:stop:stride].T
            rows, columns = np.nonzero(likeness > TWIN_LIKENESS)
            patches, others = asked[rows], self._by_height[start + stride * columns]
            offsets = np.abs(self._points[patches] - self._points[others])
            twin = (offsets[:, 2] < SAME_HEIGHT) & (np.hypot(offsets[:, 0], offsets[:, 1]) > ELSEWHERE)
            yield patches[twin], others[twin], likeness[rows, columns][twin]
