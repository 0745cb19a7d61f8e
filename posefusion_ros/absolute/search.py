"""Poses from one image and no prior: SIFT against the whole map."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import poselib

from posefusion_ros.absolute.places import Places
from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import Array, Pose, invert, make_pose
from posefusion_ros.geometry.projection import unit
from posefusion_ros.mapping.features import clear_winners, extract_features
from posefusion_ros.mapping.site import Site

PLACES_TRIED = 4
PLACE_RADIUS = 0.35
PLACE_KEYFRAMES = 10
MIN_INLIERS = 8
MAX_ERROR_PIXELS = 4.0
DISTINCTIVE_RATIO = 0.8
SAME_SPOT = 0.05
"""As a share of the scene's depth."""
MOST_COUNTED = 100
_BLOCK = 2048


@dataclass(frozen=True)
class Candidate:
    map_from_camera: Pose
    distinctive: int
    """Inliers that look like nothing elsewhere in the map."""


class GlobalSearch:
    """Each likely place is matched on its own, because against the whole map a twin fails every ratio test."""

    def __init__(self, site: Site, places: Places) -> None:
        self._site, self._places = site, places
        self._descriptors = unit(site.descriptors.astype(np.float32))
        self._vote_weights = 1 / np.sqrt(np.diff(site.features_seen.indptr) + 100)

    def candidates(self, camera: Camera, image: Array, hint: Pose | None = None) -> list[Candidate]:
        site, features = self._site, extract_features(camera, image)
        if len(features.seen) < MIN_INLIERS:
            return []
        query = unit((features.descriptors - site.descriptor_basis[0]) @ site.descriptor_basis[1:].T)
        best, similarity = self._most_alike(query)
        found = []
        for place in self._likely_places(best, similarity, hint):
            local = self._places.seen_near(place, site.features_seen, PLACE_KEYFRAMES)[0]
            rows, columns = clear_winners(query @ self._descriptors[local].T, 0.9)
            if len(rows) >= MIN_INLIERS:
                pose, inliers = _ransac(camera, features.seen[rows], site.feature_points[local[columns]])
                if inliers.sum() >= MIN_INLIERS:
                    rows, points = rows[inliers], local[columns[inliers]]
                    unbeaten = self._together(points, best[rows])
                    found.append(Candidate(pose, self._count_distinctive(query[rows[unbeaten]], points[unbeaten])))
        return found

    def _likely_places(self, best: Array, similarity: Array, hint: Pose | None) -> Iterator[Pose]:
        votes = np.bincount(best, similarity.clip(min=0) ** 8, len(self._descriptors)).clip(max=1)
        scores = self._site.features_seen @ votes * self._vote_weights
        if hint is not None:
            yield hint
        for _ in range(PLACES_TRIED):
            if scores.max() > 0:
                place = self._site.keyframes[scores.argmax()]
                scores[self._places.difference(self._site.keyframes, place) < PLACE_RADIUS] = 0
                yield place

    def _together(self, points: Array, others: Array) -> Array:
        """One spot of the site is often several points, each from other views."""
        offsets = self._site.feature_points[points] - self._site.feature_points[others]
        return np.asarray(np.linalg.norm(offsets, axis=-1) < SAME_SPOT * self._site.depth)

    def _count_distinctive(self, query: Array, points: Array) -> int:
        similarity = query[:MOST_COUNTED] @ self._descriptors.T
        own = similarity[np.arange(len(similarity)), points[:MOST_COUNTED]]
        rows, rivals = np.nonzero(similarity > (1 - (1 - own) / DISTINCTIVE_RATIO**2)[:, None])
        return len(own) - len(np.unique(rows[~self._together(points[rows], rivals)]))

    def _most_alike(self, query: Array) -> tuple[Array, Array]:
        rows = np.arange(len(query))
        best, similarity = np.zeros(len(query), int), np.full(len(query), -1.0, np.float32)
        for start in range(0, len(self._descriptors), _BLOCK):
            block = query @ self._descriptors[start : start + _BLOCK].T
            columns = block.argmax(1)
            better = block[rows, columns] > similarity
            best[better], similarity[better] = start + columns[better], block[rows, columns][better]
        return best, similarity


def _ransac(camera: Camera, seen: Array, points: Array) -> tuple[Pose, Array]:
    centre = points.mean(0)
    plane = {"model": "SIMPLE_PINHOLE", "width": camera.width, "height": camera.height, "params": [camera.fx, 0, 0]}
    options = {"max_reproj_error": MAX_ERROR_PIXELS, "min_iterations": 50, "max_iterations": 2000, "success_prob": 0.999}
    pose, report = poselib.estimate_absolute_pose(seen * camera.fx, points - centre, plane, options, {"max_iterations": 10})
    return make_pose(np.eye(3), centre) @ invert(make_pose(pose.R, pose.t)), np.array(report["inliers"], bool)
