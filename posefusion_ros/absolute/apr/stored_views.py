"""What confirms the poses of an APR model of format 1, which holds training views with SIFT points and no map."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from posefusion_ros.estimates import Fix
from posefusion_ros.geometry.pose import Array, Pose, deviations, invert, separation, transform
from posefusion_ros.geometry.resection import Belief, Sightings, resect, resect_by_sampling
from posefusion_ros.mapping.scene_depth import extract_quickly
from posefusion_ros.mapping.site import view_coordinates
from posefusion_ros.vision.features import Features, clear_winners
from posefusion_ros.vision.flow import Flow

RAY_ERROR = 0.002
"""Radians by which two views disagree on a point, with errors of the reference poses."""
VIEWS_TRIED, MAX_ERROR, TRIALS = 8, 0.012, 500
MIN_MATCHES, MIN_SHARE = 25, 0.45
FIRST_MATCHES, FIRST_SHARE, FIRST_SHARE_OF_FEATURES = 40, 0.82, 0.28
MAX_GAP_SECONDS, HINT_SECONDS = 3.0, 10.0


class Agreement(NamedTuple):
    belief: Belief
    seen: Array
    """The matches that fit it, on the plane z = 1."""
    share: float
    """Of all matches. Few count for less."""


class StoredViews:
    def __init__(self, arrays: dict[str, Array], guesses: Callable[[], list[Pose]]) -> None:
        """Each of the `points` is in the frame of its view, and `owners` names those in rising order."""
        self._guesses, self._depth, self._poses = guesses, float(arrays["depth"]), arrays["poses"]
        self._owners, self._points, self._parallax, self._sift = (
            arrays[name] for name in ("owners", "points", "parallax", "sift")
        )
        self._tree = cKDTree(view_coordinates(self._poses, self._depth))
        self._max_deviations = min(0.12, 0.03 * self._depth), np.radians(1.5)
        self.forget()

    def forget(self) -> None:
        self._hint = self._last = np.eye(4)
        self._hint_age = self._last_age = np.inf

    def suggest(self, map_from_camera: Pose) -> None:
        self.forget()
        self._hint, self._hint_age = map_from_camera, 0.0

    def locate(self, flow: Flow) -> Fix | None:
        self._hint_age += min(flow.interval, 1.0)
        self._last_age += np.inf if flow.broken else flow.interval
        camera, features = flow.camera, extract_quickly(flow.camera, flow.image)
        for guess in self._guesses() + [self._hint] * (self._hint_age < HINT_SECONDS):
            found = self._agreement(features, guess)
            if found and self._convinces(found, len(features.seen)):
                self._last, self._last_age = found.belief.map_from_camera, 0.0
                return Fix(
                    flow.stamp, self._last, found.belief.covariance, found.seen * (camera.fx, camera.fy) + (camera.cx, camera.cy)
                )
        return None

    def _convinces(self, found: Agreement, features: int) -> bool:
        """A hall of the same build passes the lower bar, so that serves only to follow on from a confirmed pose."""
        if (
            len(found.seen) < MIN_MATCHES
            or found.share < MIN_SHARE
            or (deviations(found.belief.covariance) > self._max_deviations).any()
        ):
            return False
        if self._last_age < MAX_GAP_SECONDS:
            metres, radians = separation(self._last, found.belief.map_from_camera)
            if metres < 0.25 + 1.5 * self._last_age and radians < 0.1 + 3 * self._last_age:
                return True
        return found.share >= FIRST_SHARE and len(found.seen) >= max(FIRST_MATCHES, FIRST_SHARE_OF_FEATURES * features)

    def _agreement(self, features: Features, guess: Pose) -> Agreement | None:
        """Match the views nearest to `guess` and, if those point elsewhere, the views there."""
        descriptors, tried = features.descriptors, self._nearest(guess)
        if not (found := _solve(self._match(features, descriptors, tried))):
            return None
        nearer = self._nearest(found.belief.map_from_camera)
        return found if np.isin(nearer[:2], tried).all() else _solve(self._match(features, descriptors, nearer))

    def _nearest(self, pose: Pose) -> Array:
        return np.asarray(self._tree.query(view_coordinates(pose, self._depth), np.arange(min(VIEWS_TRIED, self._tree.n)) + 1)[1])

    def _match(self, features: Features, descriptors: Array, views: Array) -> Sightings:
        """Each view on its own, as the same spot in two would fail the ratio test. The nearest view's matches come first."""
        matched, ranks = np.full((2, len(descriptors)), -1)
        for rank, (first, end) in enumerate(np.searchsorted(self._owners, np.column_stack([views, views + 1]))[::-1]):
            stored = Features(np.empty(0), np.empty(0), self._sift[first:end]).descriptors
            points, rows = clear_winners(stored @ descriptors.T, 0.75)
            matched[rows], ranks[rows] = first + points, rank
        rows = np.argsort(-ranks, kind="stable")[: (matched >= 0).sum()]
        points, poses = matched[rows], self._poses[self._owners[matched[rows]]]
        offsets = np.einsum("nij,nj->ni", poses[:, :3, :3], self._points[points])
        noise = (features.noise[rows] ** 2 + RAY_ERROR**2)[:, None, None] * np.eye(2)
        return Sightings(
            poses[:, :3, 3] + offsets, offsets * RAY_ERROR / self._parallax[points, None], features.seen[rows], noise
        )


def _solve(sightings: Sightings) -> Agreement | None:
    if len(sightings.seen) < 8:
        return None
    inliers, rough = resect_by_sampling(sightings.points, sightings.seen, MAX_ERROR, TRIALS)
    if inliers < 6:
        return None
    belief, fits = resect(Belief.within(rough, 10, 1), sightings, (2, 1.5, 1.5))
    fits &= transform(invert(belief.map_from_camera), sightings.points)[:, 2] > 0
    return Agreement(belief, sightings.seen[fits], fits.sum() / (len(fits) + 10))
