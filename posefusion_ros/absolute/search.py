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
_BLOCK = 512


@dataclass(frozen=True)
class Query:
    """An image's features, each with the map point that it resembles most."""

    camera: Camera
    seen: Array
    descriptors: Array
    best: Array
    similarity: Array
    distinctive: Array
    """The feature resembles that point clearly more than any point elsewhere."""


class GlobalSearch:
    def __init__(self, site: Site, places: Places) -> None:
        self._site, self._places = site, places
        self._descriptors = unit(site.descriptors.astype(np.float32))
        self._vote_weights = 1 / np.sqrt(np.diff(site.features_seen.indptr) + 100)

    def query(self, camera: Camera, image: Array) -> Query:
        features, basis = extract_features(camera, image), self._site.descriptor_basis
        descriptors = unit((features.descriptors - basis[0]) @ basis[1:].T)
        # Only the best of each block is kept, which bounds the memory. Blocks interleave, so rivals seldom share one.
        blocks, rows = -(-len(self._descriptors) // _BLOCK) + 1, np.arange(len(descriptors))
        winners, scores = np.zeros((len(rows), blocks), int), np.zeros((len(rows), blocks), np.float32)
        for block in range(blocks):
            similarity = descriptors @ self._descriptors[block::blocks].T
            columns = similarity.argmax(1)
            winners[:, block], scores[:, block] = block + blocks * columns, similarity[rows, columns]
        best, similarity = winners[rows, scores.argmax(1)], scores.max(1)
        # One spot of the site is often several points, each from other views.
        offsets = self._site.feature_points[winners] - self._site.feature_points[best, None]
        rival = (scores * (np.einsum("nbi,nbi->nb", offsets, offsets) > (SAME_SPOT * self._site.depth) ** 2)).max(1)
        return Query(camera, features.seen, descriptors, best, similarity, 1 - similarity < DISTINCTIVE_RATIO**2 * (1 - rival))

    def candidates(self, query: Query, hint: Pose | None) -> Iterator[Pose]:
        for rows, points in self._match_sets(query, hint):
            if len(rows) >= MIN_INLIERS:
                pose, inliers = _ransac(query.camera, query.seen[rows], self._site.feature_points[points])
                if inliers >= MIN_INLIERS:
                    yield pose

    def agreement(self, query: Query, map_from_camera: Pose) -> float:
        """The share of the distinctive features whose map points this pose puts where they are seen. Few count for less."""
        points, first = np.unique(query.best[query.distinctive], return_index=True)
        expected = project(transform(invert(map_from_camera), self._site.feature_points[points]))[0]
        errors = np.linalg.norm(expected - query.seen[query.distinctive][first], axis=1)
        return float((errors * query.camera.fx < MAX_ERROR_PIXELS).sum() / (len(points) + 20))

    def _match_sets(self, query: Query, hint: Pose | None) -> Iterator[tuple[Array, Array]]:
        """The best matches anywhere, then each likely place on its own: against the whole map a twin fails every ratio test."""
        strongest = np.argsort(-query.similarity - query.distinctive, kind="stable")[:BEST_MATCHES]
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
