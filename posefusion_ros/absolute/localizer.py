"""The absolute estimator: tracks the camera through the map's patches, and searches the whole map when it cannot."""

from dataclasses import replace

import numpy as np

from posefusion_ros.absolute.landmarks import Landmarks
from posefusion_ros.absolute.patch_matcher import Match, PatchMatcher
from posefusion_ros.absolute.places import Places
from posefusion_ros.absolute.search import GlobalSearch
from posefusion_ros.estimates import SECOND, Fix
from posefusion_ros.geometry.pose import Pose, from_step, invert, separation, to_step, transform
from posefusion_ros.geometry.resection import Belief
from posefusion_ros.mapping.patches import Pyramid
from posefusion_ros.mapping.site import Site
from posefusion_ros.relative.flow import Flow
from posefusion_ros.settings import AbsoluteSettings

MAX_DEVIATION = 0.05
"""Of a published position, in metres."""
MAX_UNMATCHED_SECONDS = 6.0
MIN_SHARE = 0.4
MIN_UNRIVALLED = 20


class MapLocalizer:
    def __init__(self, site: Site, settings: AbsoluteSettings) -> None:
        self._depth, self._settings = site.depth, settings
        places = Places(site)
        self._search, self._matcher = GlobalSearch(site, places), PatchMatcher(site, places, settings.max_patches)
        self._landmarks = Landmarks(site.depth)
        self.forget()

    def forget(self) -> None:
        self._belief: Belief | None = None
        self._velocity = np.zeros(6)
        self._last_match: Match | None = None
        self._matched_at = self._searched_at = 0
        self.log = ""

    def suggest(self, map_from_camera: Pose) -> None:
        self.forget()

    def locate(self, flow: Flow) -> Fix | None:
        pyramid, previous = Pyramid(flow.image), self._belief
        guess = self._predict(flow)
        match = self._track(flow, pyramid, guess) if guess else None
        self.log = f"broken={flow.broken} tracks={flow.tracked.sum()} guess={guess is not None}"
        if match is None and abs(flow.stamp - self._searched_at) >= self._settings.search_interval * SECOND:
            self._searched_at, previous = flow.stamp, previous if guess else None
            match = self._look_up(flow, pyramid)
            if match:
                previous = None
        self._belief = match.resection.belief if match else guess
        if previous and self._belief:
            self._velocity = to_step(invert(previous.map_from_camera) @ self._belief.map_from_camera) / flow.interval
        else:
            self._velocity = np.zeros(6)
            self._landmarks.forget()
        if match is None:
            return None
        self._last_match, self._matched_at = match, flow.stamp
        alone = match.resection.alone
        self.log += f" {len(match.points)}/{match.found}/{match.expected} dev={np.trace(alone.covariance[:3, :3]) ** 0.5:.4f}"
        if np.trace(alone.covariance[:3, :3]) > MAX_DEVIATION**2:
            return None
        inliers = flow.camera.project(transform(invert(alone.map_from_camera), match.points))
        return Fix(flow.stamp, alone.map_from_camera, alone.covariance, inliers)

    def _predict(self, flow: Flow) -> Belief | None:
        if (
            self._belief is None
            or self._last_match is None
            or flow.broken
            or flow.stamp - self._matched_at > MAX_UNMATCHED_SECONDS * SECOND
        ):
            return None
        previous = self._belief.map_from_camera
        expected = Belief(
            previous @ from_step(self._velocity * flow.interval), self._spread(0.5 * flow.interval, 2 * flow.interval)
        )
        step = self._landmarks.follow(flow, previous, expected, self._last_match.points)
        return step and replace(step, covariance=self._belief.covariance + 4 * step.covariance)

    def _track(self, flow: Flow, pyramid: Pyramid, guess: Belief) -> Match | None:
        match = self._matcher.match(flow.camera, pyramid, guess)
        if match and self._last_match and match.share > 0.7 * self._last_match.share:
            return match
        return self._converge(flow, pyramid, guess)

    def _converge(self, flow: Flow, pyramid: Pyramid, guess: Belief) -> Match | None:
        guess = replace(guess, covariance=guess.covariance + self._spread(0.005 * self._depth, 0.01))
        rough = self._matcher.match(flow.camera, pyramid, guess, wide=True)
        return rough and self._matcher.match(flow.camera, pyramid, guess, rough.resection.belief.map_from_camera)

    def _look_up(self, flow: Flow, pyramid: Pyramid) -> Match | None:
        verified = []
        for candidate in self._search.candidates(flow.camera, flow.image):
            match = self._converge(flow, pyramid, Belief(candidate.map_from_camera, self._spread(0.05 * self._depth, 0.05)))
            if match:
                verified.append((match, candidate))
        self.verified = verified
        if not verified:
            return None
        match, candidate = max(verified, key=lambda pair: pair[1].unrivalled)
        self.log += f" SEARCH {candidate.unrivalled} {candidate.inliers}/{candidate.matches} share {match.share:.2f}"
        return match if match.share >= MIN_SHARE and candidate.unrivalled >= MIN_UNRIVALLED else None

    @staticmethod
    def _spread(metres: float, radians: float) -> Pose:
        return np.diag(np.repeat([metres**2, radians**2], 3))
