"""Rough poses from one image and no prior: its features against the whole map's."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from posefusion_ros.absolute.nearest import index_descriptors
from posefusion_ros.absolute.patch_matcher import FeatureMatches
from posefusion_ros.absolute.voting import FloorVote
from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import Array, Pose, invert, transform
from posefusion_ros.geometry.projection import unit
from posefusion_ros.geometry.resection import resect_by_sampling
from posefusion_ros.mapping.places import Places
from posefusion_ros.mapping.site import Site
from posefusion_ros.vision.extractors import EXTRACTORS

FEATURES = 1000
CHOICES = 8
"""Map points that are kept for each feature. Where things repeat, the right one is seldom the most alike."""
PLACES_TRIED = 4
PLACES_RANKED = 16
PLACE_RADIUS = 0.45
PLACE_KEYFRAMES = 12
TRIALS = 1000
BEST_MATCHES = 120
MIN_INLIERS, EASY_INLIERS = 7, 15
MAX_ERROR_PIXELS = 4.0
FEATURE_INFLATION = 2.0
"""The Site keeps no deviations of its feature points, and they err about as much again as a feature."""
CLEAR_RATIO = 0.8
SAME_SPOT = 0.05
"""As a share of the scene's depth."""
SAME_STANCE = 0.015
"""In radians of tilt, and as a share of the scene's depth in height."""


@dataclass(frozen=True)
class Clues:
    """Where to look first. They never decide what is found."""

    place: Pose | None = None
    stance: Pose | None = None
    """A pose with the height and tilt that the camera probably has."""
    failures: int = 0
    """Searches in a row that have found nothing."""


@dataclass(frozen=True)
class Query:
    """An image's features, each with the map points that it resembles most, best first."""

    camera: Camera
    seen: Array
    noise: Array
    descriptors: Array
    choices: Array
    similarities: Array
    chance: Array
    """For each feature, the similarity of the best point that is not among its choices."""

    @property
    def pixels(self) -> Array:
        return np.asarray(self.seen * (self.camera.fx, self.camera.fy) + (self.camera.cx, self.camera.cy))

    def only(self, rows: Array) -> "Query":
        return Query(self.camera, *(values[rows] for name, values in vars(self).items() if name != "camera"))

    def seen_by(self, camera: Camera) -> "Query":
        return replace(self, camera=camera, seen=camera.rays(self.pixels)[:, :2])

    def doubts(self, rows: Array, similarities: Array) -> Array:
        """Lowe's ratio, taken against chance instead of the runner-up, which is often a twin."""
        return np.asarray((1 - similarities) / (1.001 - self.chance[rows]))


class GlobalSearch:
    def __init__(self, site: Site, places: Places, device: str) -> None:
        self._site, self._places, self._vote = site, places, FloorVote(site, places)
        self._descriptors = unit(site.descriptors.astype(np.float32))
        self._nearest = index_descriptors(self._descriptors, device)
        self._vote_weights = 1 / np.sqrt(np.diff(site.features_seen.indptr) + 100)

    def candidates(self, query: Query, clues: Clues) -> Iterator[Pose]:
        """Likeliest first. In an easy view the first comes before the rest are worked out."""
        if len(query.seen) < MIN_INLIERS:
            return
        rows = np.arange(len(query.seen))
        best = np.argsort(query.doubts(rows, query.similarities[:, 0]), kind="stable")[:BEST_MATCHES]
        solved = [self._solve(query, best, query.choices[best, 0], query.similarities[best, 0], TRIALS)]
        if solved[0][0] >= EASY_INLIERS:
            yield solved[0][1]
        solved += [self.solve_near(query, place) for place in self._likely_places(query, clues)]
        # A pose in the wrong bay or aisle still has the right height and tilt.
        stances = [self._site.keyframes[0] if clues.stance is None else clues.stance]
        inliers, pose = max(solved, key=lambda one: one[0])
        if inliers >= MIN_INLIERS - 1 and self._places.stance_difference(pose, stances[0]) > SAME_STANCE:
            stances.append(pose)
        rows, points, similarities = rows.repeat(CHOICES), query.choices.ravel(), query.similarities.ravel()
        weights = np.sqrt(similarities - query.chance[rows])
        for each in stances:
            for group in self._vote.groups(each, query.seen[rows], points, weights):
                solved.append(self._solve(query, rows[group], points[group], similarities[group], 200))
        yield from (pose for inliers, pose in sorted(solved, key=lambda one: -one[0]) if inliers >= MIN_INLIERS)

    def agreement(self, query: Query, map_from_camera: Pose) -> tuple[int, int]:
        """How many features this pose explains, of those that clearly resemble one spot of the site, and how many those are."""
        choices = self._site.feature_points[query.choices]
        # One spot of the site is often several points, each from other views.
        elsewhere = np.linalg.norm(choices - choices[:, :1], axis=2) > SAME_SPOT * self._site.depth
        rivals = np.where(elsewhere, query.similarities, query.chance[:, None]).max(1)
        clear = np.flatnonzero(1 - query.similarities[:, 0] < CLEAR_RATIO**2 * (1 - rivals))
        clear = clear[np.unique(query.choices[clear, 0], return_index=True)[1]]
        return int(self._fitting(query, map_from_camera)[clear, 0].sum()), len(clear)

    def matches(self, query: Query, map_from_camera: Pose) -> FeatureMatches:
        """The features that this pose explains, each with the most alike point that fits. SIFT finds a spot twice at times."""
        fitting = self._fitting(query, map_from_camera)
        rows = np.flatnonzero(fitting.any(1))
        rows = rows[np.unique(query.seen[rows], axis=0, return_index=True)[1]]
        points = self._site.feature_points[query.choices[rows, fitting[rows].argmax(1)]]
        return FeatureMatches(points, query.pixels[rows], FEATURE_INFLATION * query.noise[rows] * query.camera.fx)

    def _fitting(self, query: Query, map_from_camera: Pose) -> Array:
        """Which of each feature's choices lie where it was seen."""
        local = transform(invert(map_from_camera), self._site.feature_points[query.choices])
        residuals = local[..., :2] - query.seen[:, None] * local[..., 2:]
        return np.asarray(np.linalg.norm(residuals, axis=2) * query.camera.fx < MAX_ERROR_PIXELS * local[..., 2])

    def query(self, camera: Camera, image: Array) -> Query:
        features, basis = (
            EXTRACTORS[self._site.feature](camera, image, 3 * FEATURES).thinned(FEATURES),
            self._site.descriptor_basis,
        )
        descriptors = unit((features.descriptors - basis[0]) @ basis[1:].T)
        winners, scores = self._nearest.find(descriptors, CHOICES + 1)
        return Query(camera, features.seen, features.noise, descriptors, winners[:, :-1], scores[:, :-1], scores[:, -1])

    def _likely_places(self, query: Query, clues: Clues) -> list[Pose]:
        """The best place and a few more: others after each failure, so that a run of searches goes down the list."""
        votes = np.bincount(query.choices.ravel(), (query.similarities - query.chance[:, None]).ravel(), len(self._descriptors))
        scores = self._site.features_seen @ (votes - votes.mean()) * self._vote_weights
        ranked: list[Pose] = []
        while len(ranked) < PLACES_RANKED and np.isfinite(scores.max()):
            ranked.append(self._site.keyframes[scores.argmax()])
            scores[self._places.around(ranked[-1], PLACE_RADIUS)] = -np.inf
        rest = np.roll(ranked[1:], -clues.failures * (PLACES_TRIED - 1), axis=0)[: PLACES_TRIED - 1]
        return [*([] if clues.place is None else [clues.place]), ranked[0], *rest]

    def solve_near(self, query: Query, place: Pose) -> tuple[int, Pose]:
        local = self._places.seen_near(place, self._site.features_seen, PLACE_KEYFRAMES)[0]
        if not len(local):
            return 0, place
        similarity = query.descriptors @ self._descriptors[local].T
        rows, columns = np.arange(len(similarity)), similarity.argmax(1)
        mutual = similarity[rows, columns] >= similarity.max(0)[columns]
        return self._solve(query, rows[mutual], local[columns[mutual]], similarity[rows, columns][mutual], TRIALS)

    def _solve(self, query: Query, rows: Array, points: Array, similarities: Array, trials: int) -> tuple[int, Pose]:
        """The count of inliers and their pose. The surest matches are tried first, and each feature and point only once."""
        order = np.argsort(query.doubts(rows, similarities), kind="stable")
        for taken in (rows, points):
            order = order[np.sort(np.unique(taken[order], return_index=True)[1])]
        if len(order) < MIN_INLIERS:
            return 0, np.eye(4)
        places, seen = self._site.feature_points[points[order]], query.seen[rows[order]]
        return resect_by_sampling(places, seen, MAX_ERROR_PIXELS / query.camera.fx, trials)
