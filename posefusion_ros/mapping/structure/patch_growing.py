"""Covering every keyframe with patches whose depth the neighbouring keyframes confirm."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.spatial import cKDTree

from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import Array, Pose
from posefusion_ros.geometry.projection import unit, whitening
from posefusion_ros.geometry.resection import INLIER_SIGMAS
from posefusion_ros.mapping.keyframes import Keyframe
from posefusion_ros.mapping.matching import nearby_views
from posefusion_ros.mapping.structure.bundle import Bundle, concatenate, refine_points
from posefusion_ros.vision.alignment import PIXEL_NOISE_FLOOR, Templates, align
from posefusion_ros.vision.corners import find_corners
from posefusion_ros.vision.patches import (
    PICTURE_RANGE,
    SIDE,
    Patches,
    Pyramid,
    place,
    recognizable,
    scale_of,
    square_grid,
    view_angles,
)

CELLS = (36, 32)
"""By pyramid level, the side of the squares that should each hold a patch, in that level's pixels."""
MIN_STRENGTH = 0.7
MIN_LIKENESS = 0.85
MIN_VIEWS = 3
WITNESSES = 20
SWEEP_VIEWS = 3
SWEEP = np.geomspace(0.45, 2.2, 56)
"""Depths tried, as multiples of the nearest SIFT points' depth."""
_PICTURE, _COARSE = square_grid(SIDE // 2), square_grid(SIDE // 2 - 1, 2)


@dataclass(frozen=True)
class Grown:
    """Patches as a bundle, with what else each point needs to become a patch."""

    bundle: Bundle
    anchors: Array
    """The keyframe that each picture was taken from."""
    steps: Array
    """(N, 2): one sample of the picture on that keyframe's plane z = 1."""
    pictures: Array

    def patches(self, poses: Pose) -> Patches:
        """Their `spreads` are the whole rays from the anchors."""
        anchors, points = poses[self.anchors], self.bundle.points
        return Patches(points, axes_of(anchors, points, self.steps), points - anchors[:, :3, 3], self.pictures)


def axes_of(map_from_anchor: Pose, points: Array, steps: Array) -> Array:
    """A patch lies parallel to the image that it was cut from."""
    depths = np.einsum("...i,...i", points - map_from_anchor[..., :3, 3], map_from_anchor[..., :3, 2])
    return np.asarray(map_from_anchor[..., :3, :2] * (steps * depths[:, None])[:, None])


class PatchGrower:
    def __init__(self, keyframes: Sequence[Keyframe], poses: Pose, features: Bundle, depth: float) -> None:
        self._keyframes, self._poses = keyframes, poses
        self._witnesses = nearby_views(poses, depth, WITNESSES)
        order = np.argsort(features.view, kind="stable")
        self._feature_points = np.split(
            features.in_camera(poses)[order], np.searchsorted(features.view[order], range(1, len(poses)))
        )
        self._pyramid = lru_cache(4 * WITNESSES)(lambda view: Pyramid(keyframes[view].image))
        self._covered: list[list[Array]] = [[np.empty((0, 3))] for _ in keyframes]

    def grow(self, view: int) -> Grown | None:
        """New patches for the parts of a keyframe that no earlier patch covers."""
        camera, pose, witnesses = self._keyframes[view].camera, self._poses[view], self._witnesses[view]
        pixels, levels = self._uncovered_corners(view)
        if not len(pixels) or len(self._feature_points[view]) < 3 or len(witnesses) < MIN_VIEWS - 1:
            return None
        pyramid = self._pyramid(view)
        pictures = _to_bytes(pyramid.sample(pyramid.grids(pixels, np.eye(2) * 2.0 ** levels[:, None, None], _PICTURE)[0]))
        steps, rays = 2.0 ** levels[:, None] / (camera.fx, camera.fy), camera.rays(pixels)
        depths, found = self._sweep(view, rays, steps, pictures)
        if not found.any():
            return None
        rays, steps, pictures, levels = rays[found], steps[found], pictures[found], levels[found]
        points, count = (rays * depths[found, None]) @ pose[:3, :3].T + pose[:3, 3], len(rays)
        anchor = Bundle(
            points, np.arange(count), np.full(count, view), rays[:, :2], np.eye(2) / (PIXEL_NOISE_FLOOR * steps[:, None])
        )
        templates, bundle = Templates.of(pictures), anchor
        # The nearest views settle the depth well enough for the farther ones to find the patch.
        for asked in (witnesses[:4], witnesses[4:]):
            patches = Patches(bundle.points, axes_of(pose, bundle.points, steps), bundle.points - pose[:3, 3], pictures)
            observed = [
                observe(other, self._keyframes[other].camera, self._poses[other], self._pyramid(other), patches, templates)
                for other in asked.tolist()
            ]
            bundle = refine_points(concatenate([bundle, *filter(None, observed)], bundle.points), self._poses, (6, 2))[0]
        agreeing = bundle.keep(bundle.errors(self._poses) < INLIER_SIGMAS)
        # A corner where a near edge crosses a far one is found everywhere but fits no single point.
        stable = agreeing.view_counts() >= np.maximum(MIN_VIEWS, 0.7 * bundle.view_counts())
        kept = agreeing.keep(stable[agreeing.point])
        for other in np.unique(kept.view):
            rows = kept.view == other
            self._covered[other].append(np.column_stack([kept.seen[rows], levels[kept.point[rows]]]))
        kept = Bundle(kept.points[stable], (np.cumsum(stable) - 1)[kept.point], kept.view, kept.seen, kept.whitening)
        return Grown(kept, np.full(stable.sum(), view), steps[stable], pictures[stable])

    def _uncovered_corners(self, view: int) -> tuple[Array, Array]:
        camera, covered = self._keyframes[view].camera, np.vstack(self._covered[view])
        found = []
        for level, cell in enumerate(CELLS):
            taken = covered[covered[:, 2] == level]
            taken = camera.project(np.column_stack([taken[:, :2], np.ones(len(taken))])) / 2**level
            corners, strengths = find_corners(self._pyramid(view).levels[level], cell, taken, SIDE // 2 + 1)
            found.append(corners[strengths > MIN_STRENGTH] * 2**level)
        return np.vstack(found), np.repeat(np.arange(len(CELLS)), [len(corners) for corners in found])

    def _sweep(self, view: int, rays: Array, steps: Array, pictures: Array) -> tuple[Array, Array]:
        """The depth along each ray at which the picture best fits a few other views, and whether it fits well."""
        known, pose = self._feature_points[view], self._poses[view]
        nearest = cKDTree(known[:, :2] / known[:, 2:]).query(rays[:, :2], 3)[1]
        depths = np.median(known[nearest, 2], axis=1)[:, None] * SWEEP
        points = (rays[:, None] * depths[..., None]) @ pose[:3, :3].T + pose[:3, 3]
        middle = points[:, len(SWEEP) // 2]
        coarse = pictures[:, 1:-1:2, 1:-1:2].reshape(len(rays), -1).astype(np.float32)
        coarse = unit(coarse - coarse.mean(1, keepdims=True))
        scores, votes = np.zeros((2, *depths.shape))
        for other in self._witnesses[view][:SWEEP_VIEWS]:
            camera, other_pose, pyramid = self._keyframes[other].camera, self._poses[other], self._pyramid(int(other))
            warps = place(camera, other_pose, middle, axes_of(pose, middle, steps))[1]
            local = (points - other_pose[:3, 3]) @ other_pose[:3, :3]
            pixels = camera.project(np.where(local[..., 2:] > 0, local, (-9, -9, 1)))
            grids = pyramid.grids(pixels.reshape(-1, 2), warps.repeat(len(SWEEP), 0), _COARSE)[0]
            windows = pyramid.sample(grids.reshape(2, len(rays), -1)).reshape(*depths.shape, -1)
            variance = np.einsum("ndk,ndk->nd", windows, windows) - np.einsum("ndk->nd", windows) ** 2 / windows.shape[2]
            inside = camera.contains(pixels, SIDE // 2)
            scores += inside * ((windows @ coarse[..., None])[..., 0] / np.sqrt(np.maximum(variance, 4))).clip(min=0.3)
            votes += inside
        scores = (scores + 0.3) / (votes + 0.5)
        return depths[np.arange(len(rays)), scores.argmax(1)], scores.max(1) > 0.7


def observe(
    view: int, camera: Camera, pose: Pose, pyramid: Pyramid, patches: Patches, templates: Templates | None = None
) -> Bundle | None:
    """The patches that one keyframe shows. `templates` are theirs, if those are at hand."""
    pixels, warps = place(camera, pose, patches.points, patches.axes)
    index = np.flatnonzero(recognizable(camera, pixels, scale_of(warps), view_angles(pose, patches.points, patches.spreads)))
    if not len(index):
        return None
    chosen = templates[index] if templates else Templates.of(patches.pictures[index])
    found = align(camera, pyramid, chosen, pixels[index], warps[index])
    sightings = Bundle(patches.points, index, np.full(len(index), view), found.seen, whitening(found.covariances))
    return sightings.keep(found.likeness > MIN_LIKENESS)


def _to_bytes(samples: Array) -> Array:
    samples = samples - samples.min(1, keepdims=True)
    return np.asarray((samples * (PICTURE_RANGE / samples.max(1, keepdims=True).clip(min=1e-3))).round(), np.uint8).reshape(
        -1, SIDE, SIDE
    )
