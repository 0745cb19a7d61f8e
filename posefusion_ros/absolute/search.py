"""Poses from one image and no prior: SIFT against the whole map."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import poselib

from posefusion_ros.absolute.places import Places
from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import Array, Pose, invert, make_pose, transform
from posefusion_ros.geometry.projection import project, unit
from posefusion_ros.mapping.features import clear_winners, extract_features
from posefusion_ros.mapping.site import Site

PLACES_TRIED = 3
PLACE_RADIUS = 0.35
PLACE_KEYFRAMES = 12
BEST_MATCHES = 120
MIN_INLIERS = 7
MAX_ERROR_PIXELS = 4.0
DISTINCTIVE_RATIO = 0.8
SAME_SPOT = 0.05
"""As a share of the scene's depth."""
MOST_COUNTED = 80
_BLOCK = 2048


@dataclass(frozen=True)
class Query:
    """An image's features, each with the map point that it resembles most."""

    camera: Camera
    seen: Array
    descriptors: Array
    best: Array
    similarity: Array


class GlobalSearch:
    def __init__(self, site: Site, places: Places) -> None:
        self._site, self._places = site, places
        self._descriptors = unit(site.descriptors.astype(np.float32))
        self._vote_weights = 1 / np.sqrt(np.diff(site.features_seen.indptr) + 100)

    def query(self, camera: Camera, image: Array) -> Query:
        features, basis = extract_features(camera, image), self._site.descriptor_basis
        descriptors, rows = unit((features.descriptors - basis[0]) @ basis[1:].T), np.arange(len(features.seen))
        best, similarity = np.zeros(len(rows), int), np.full(len(rows), -1.0, np.float32)
        for start in range(0, len(self._descriptors), _BLOCK):
            block = descriptors @ self._descriptors[start : start + _BLOCK].T
            columns = block.argmax(1)
            better = block[rows, columns] > similarity
            best[better], similarity[better] = start + columns[better], block[rows, columns][better]
        return Query(camera, features.seen, descriptors, best, similarity)

    def candidates(self, query: Query, hint: Pose | None) -> Iterator[Pose]:
        for rows, points in self._match_sets(query, hint):
            if len(rows) >= MIN_INLIERS:
                pose, inliers = _ransac(query.camera, query.seen[rows], self._site.feature_points[points])
                if inliers >= MIN_INLIERS:
                    yield pose

    def distinctive(self, query: Query, map_from_camera: Pose) -> frozenset[int]:
        """The map points that are seen where this pose expects them, and that look like nothing elsewhere in the map."""
        known = self._site.feature_points
        errors = np.linalg.norm(project(transform(invert(map_from_camera), known[query.best]))[0] - query.seen, axis=1)
        agreeing = np.flatnonzero(errors * query.camera.fx < MAX_ERROR_PIXELS)[:MOST_COUNTED]
        points, nearly_as_alike = query.best[agreeing], 1 - (1 - query.similarity[agreeing]) / DISTINCTIVE_RATIO**2
        rows, rivals = np.nonzero(query.descriptors[agreeing] @ self._descriptors.T > nearly_as_alike[:, None])
        # One spot of the site is often several points, each from other views.
        elsewhere = np.linalg.norm(known[points[rows]] - known[rivals], axis=1) > SAME_SPOT * self._site.depth
        return frozenset(np.delete(points, rows[elsewhere]).tolist())

    def _match_sets(self, query: Query, hint: Pose | None) -> Iterator[tuple[Array, Array]]:
        """The best matches anywhere, then each likely place on its own: against the whole map a twin fails every ratio test."""
        strongest = np.argsort(-query.similarity, kind="stable")[:BEST_MATCHES]
        yield strongest, query.best[strongest]
        for place in self._likely_places(query, hint):
            local = self._places.seen_near(place, self._site.features_seen, PLACE_KEYFRAMES)[0]
            rows, columns = clear_winners(query.descriptors @ self._descriptors[local].T, 0.9)
            yield rows, local[columns]

    def _likely_places(self, query: Query, hint: Pose | None) -> Iterator[Pose]:
        votes = np.bincount(query.best, query.similarity.clip(min=0) ** 8, len(self._descriptors)).clip(max=1)
        scores = self._site.features_seen @ votes * self._vote_weights
        if hint is not None:
            yield hint
        for _ in range(PLACES_TRIED):
            if scores.max() > 0:
                place = self._site.keyframes[scores.argmax()]
                scores[self._places.difference(self._site.keyframes, place) < PLACE_RADIUS] = 0
                yield place


def _ransac(camera: Camera, seen: Array, points: Array) -> tuple[Pose, int]:
    centre = points.mean(0)
    plane = {"model": "SIMPLE_PINHOLE", "width": camera.width, "height": camera.height, "params": [camera.fx, 0, 0]}
    options = {"max_reproj_error": MAX_ERROR_PIXELS, "min_iterations": 50, "max_iterations": 2000, "success_prob": 0.999}
    pose, report = poselib.estimate_absolute_pose(seen * camera.fx, points - centre, plane, options, {"max_iterations": 10})
    return make_pose(np.eye(3), centre) @ invert(make_pose(pose.R, pose.t)), report["num_inliers"]
