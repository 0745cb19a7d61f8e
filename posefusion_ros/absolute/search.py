"""Poses from one image and no prior: SIFT against the whole map."""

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
_BLOCK = 2048


@dataclass(frozen=True)
class Candidate:
    map_from_camera: Pose
    inliers: int
    matches: int
    unrivalled: int
    """Inliers that resemble no point elsewhere in the map as much."""


class GlobalSearch:
    """Each likely place is matched on its own, because against the whole map a twin fails every ratio test."""

    def __init__(self, site: Site, places: Places) -> None:
        self._site, self._places = site, places
        self._descriptors = unit(site.descriptors.astype(np.float32))
        self._vote_weights = 1 / np.sqrt(np.diff(site.features_seen.indptr) + 100)

    def candidates(self, camera: Camera, image: Array) -> list[Candidate]:
        site, features = self._site, extract_features(camera, image)
        if len(features.seen) < MIN_INLIERS:
            return []
        query = unit((features.descriptors - site.descriptor_basis[0]) @ site.descriptor_basis[1:].T)
        best, similarity = self._most_alike(query)
        votes = np.bincount(best, similarity.clip(min=0) ** 8, len(self._descriptors)).clip(max=1)
        scores = site.features_seen @ votes * self._vote_weights
        found = []
        for _ in range(PLACES_TRIED):
            if scores.max() <= 0:
                break
            keyframe = site.keyframes[scores.argmax()]
            scores[self._places.difference(site.keyframes, keyframe) < PLACE_RADIUS] = 0
            local = self._places.seen_near(keyframe, site.features_seen, PLACE_KEYFRAMES)[0]
            local_similarity = query @ self._descriptors[local].T
            rows, columns = clear_winners(local_similarity, 0.9)
            if len(rows) >= MIN_INLIERS:
                pose, inliers = _ransac(camera, features.seen[rows], site.feature_points[local[columns]])
                unrivalled = local_similarity[rows, columns] >= similarity[rows] - 1e-4
                if inliers.sum() >= MIN_INLIERS:
                    found.append(Candidate(pose, int(inliers.sum()), len(rows), int((inliers & unrivalled).sum())))
        return found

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
