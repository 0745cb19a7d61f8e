"""Feature matches between keyframes."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from operator import attrgetter

import numpy as np
import poselib
from scipy.spatial import cKDTree

from posefusion_ros.geometry.pose import Array, Pose, invert, make_pose
from posefusion_ros.geometry.projection import unit
from posefusion_ros.mapping.keyframes import Keyframe
from posefusion_ros.mapping.site import view_coordinates
from posefusion_ros.threads import ahead
from posefusion_ros.vision.features import clear_winners

Pair = tuple[int, int]
MAX_ERROR_PIXELS = 2.0
MIN_BASELINE = 0.02
"""As a share of the scene's depth."""
MAX_EPIPOLAR_ANGLE = 0.04
"""Loose enough for references that are a degree or two off."""


def nearby_views(poses: Pose, depth: float, count: int) -> list[Array]:
    """For each view, the most alike ones that stand far enough from it to triangulate, nearest first."""
    views = view_coordinates(poses, depth)
    nearest = cKDTree(views).query(views, min(len(views), count + 40))[1].reshape(len(views), -1)
    apart = np.linalg.norm(views[nearest, :3] - views[:, None, :3], axis=2) > MIN_BASELINE
    facing = np.einsum("nki,ni->nk", views[nearest, 3:], views[:, 3:]) > 0.5
    return [row[usable][:count] for row, usable in zip(nearest, apart & facing, strict=True)]


def pairs_of(partners: Sequence[Array]) -> list[Pair]:
    return sorted({(min(view, other), max(view, other)) for view, row in enumerate(partners) for other in row.tolist()})


def match_descriptors(first: Array, second: Array) -> Array:
    """Indices (N, 2) of the descriptors that are each other's clear best match."""
    similarity = first @ second.T
    rows, columns = clear_winners(similarity, 0.8)
    mutual = similarity[rows, columns] >= similarity.max(0, initial=-1)[columns]
    return np.column_stack([rows, columns])[mutual].astype(np.int32)


class Matcher:
    """Remembers each pair's matches, which depend on neither the poses nor the settings."""

    def __init__(self, keyframes: Sequence[Keyframe]) -> None:
        self._keyframes = keyframes
        self._found: dict[Pair, Array] = {}
        self.seen, self.noise = zip(*map(attrgetter("features.seen", "features.noise"), keyframes), strict=True)

    def over(self, keyframes: Sequence[Keyframe]) -> "Matcher":
        """For the same features, seen elsewhere."""
        matcher = Matcher(keyframes)
        matcher._found = self._found
        return matcher

    def match(self, pairs: Sequence[Pair]) -> Iterator[Array]:
        descriptors = lru_cache(64)(lambda view: self._keyframes[view].features.descriptors)

        def match(pair: Pair) -> Array:
            if pair not in self._found:
                self._found[pair] = match_descriptors(*map(descriptors, pair))
            return self._found[pair]

        return ahead(match, pairs)

    def ends(self, pair: Pair, matches: Array) -> Array:
        """(2, N, 2): where each view saw the matches, on its plane z = 1."""
        return np.stack([self.seen[view][index] for view, index in zip(pair, matches.T, strict=True)])


def agree_with_poses(ends: Array, first_from_second: Pose) -> Array:
    angles = off_plane(ends, first_from_second)
    near = angles < MAX_EPIPOLAR_ANGLE
    if near.sum() < 8:
        return np.zeros_like(near)
    # Good references leave the true matches in a much narrower band than the limit.
    return np.asarray(near & (angles < 0.003 + 4 * np.median(angles[near])))


def relative_pose(ends: Array, focal: float) -> tuple[Pose, Array]:
    """`second_from_first`, and its inliers.

    A rack's front is nearly flat and fits two motions, degrees apart. Only a threshold near the noise tells them apart.
    """
    plane = {"model": "SIMPLE_PINHOLE", "width": 0, "height": 0, "params": [focal, 0, 0]}
    options = {"max_epipolar_error": 0.4, "min_iterations": 50, "max_iterations": 300}
    fit = poselib.estimate_relative_pose(*(ends * focal), plane, plane, options, {"max_iterations": 15})[0]
    pose = make_pose(fit.R, unit(fit.t))
    return pose, off_plane(ends, invert(pose)) * focal < MAX_ERROR_PIXELS


def off_plane(ends: Array, first_from_second: Pose) -> Array:
    """The angle by which each match's second ray leaves the epipolar plane of its first."""
    rays, other_rays, baseline = rays_of(ends, first_from_second)
    return np.asarray(np.abs(np.einsum("ni,ni->n", unit(np.cross(baseline, rays)), other_rays)))


def rays_of(ends: Array, first_from_second: Pose) -> tuple[Array, Array, Array]:
    """Both views' unit rays and the baseline, all in the first camera's frame."""
    rays, other_rays = unit(np.dstack([ends, np.ones(ends.shape[:2])]))
    return rays, other_rays @ first_from_second[:3, :3].T, first_from_second[:3, 3]
