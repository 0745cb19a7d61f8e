"""SIFT matches between keyframes, joined into tracks."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from posefusion_ros.geometry.pose import Array, Pose, invert
from posefusion_ros.geometry.projection import unit
from posefusion_ros.mapping.bundle import Bundle
from posefusion_ros.mapping.features import clear_winners
from posefusion_ros.mapping.keyframes import Keyframe
from posefusion_ros.mapping.site import view_coordinates

PARTNERS = 4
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


def choose_pairs(poses: Pose, depth: float) -> list[tuple[int, int]]:
    partners = nearby_views(poses, depth, PARTNERS)
    return sorted({(min(view, other), max(view, other)) for view, row in enumerate(partners) for other in row.tolist()})


def match_pair(first: Keyframe, second: Keyframe) -> Array:
    """Feature indices (N, 2) that are each other's clear best match and roughly agree with the reference poses."""
    similarity = first.features.descriptors @ second.features.descriptors.T
    rows, columns = clear_winners(similarity, 0.8)
    if not len(rows):
        return np.empty((0, 2), int)
    mutual = similarity[rows, columns] >= similarity.max(0)[columns]
    matches = np.column_stack([rows, columns])[mutual]
    rays, other_rays, baseline = rays_of(first, second, matches)
    off_plane = np.einsum("ni,ni->n", unit(np.cross(baseline, rays)), other_rays)
    near = np.abs(off_plane) < MAX_EPIPOLAR_ANGLE
    if near.sum() < 8:
        return matches[:0]
    # Good references leave the true matches in a much narrower band than the limit.
    return np.asarray(matches[near & (np.abs(off_plane) < 0.003 + 4 * np.median(np.abs(off_plane[near])))])


def rays_of(first: Keyframe, second: Keyframe, matches: Array) -> tuple[Array, Array, Array]:
    """Both views' unit rays and the baseline, all in the first camera's frame."""
    first_from_second = invert(first.reference) @ second.reference
    rays, other_rays = (
        unit(np.column_stack([keyframe.features.seen[index], np.ones(len(index))]))
        for keyframe, index in zip((first, second), matches.T, strict=True)
    )
    return rays, other_rays @ first_from_second[:3, :3].T, first_from_second[:3, 3]


def join_tracks(keyframes: Sequence[Keyframe], matches: dict[tuple[int, int], Array]) -> Bundle:
    """Every feature as one observation, in keyframe order, of points not yet placed."""
    counts = [len(keyframe.features.seen) for keyframe in keyframes]
    starts, total = np.cumsum([0, *counts]), sum(counts)
    links = np.vstack([np.empty((0, 2), int), *(found + starts[list(pair)] for pair, found in matches.items())])
    tracks, point = connected_components(sparse.coo_matrix((np.ones(len(links)), links.T), (total, total)), directed=False)
    seen = np.vstack([keyframe.features.seen for keyframe in keyframes])
    noise = np.concatenate([keyframe.features.noise for keyframe in keyframes])
    view = np.repeat(np.arange(len(keyframes)), counts)
    return Bundle(np.zeros((tracks, 3)), point, view, seen, np.eye(2) / noise[:, None, None])
