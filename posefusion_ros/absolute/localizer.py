"""The absolute estimator: tracks the camera through the map's patches, and searches the whole map when it cannot."""

import cv2
import numpy as np

from posefusion_ros.absolute.landmarks import Landmarks
from posefusion_ros.absolute.patch_matcher import Match, PatchMatcher, View
from posefusion_ros.absolute.places import Places
from posefusion_ros.absolute.recognition import MIN_PATCHES, MIN_SHARE, Hint, Hypothesis, recognize
from posefusion_ros.absolute.search import GlobalSearch
from posefusion_ros.absolute.shutter import Shutter
from posefusion_ros.estimates import Fix
from posefusion_ros.geometry.pose import Array, Pose, from_step, invert, to_step
from posefusion_ros.geometry.resection import Belief
from posefusion_ros.mapping.patches import Pyramid
from posefusion_ros.mapping.site import Site
from posefusion_ros.relative.flow import Flow
from posefusion_ros.settings import AbsoluteSettings

MAX_DEVIATION = 0.05
"""Of a published position, in metres."""
WEAK_MATCH = 0.002
"""A deviation, as a share of the scene's depth, past which the flow has a say in the next guess."""
MAX_CARRIED_SECONDS = 6.0
"""On landmarks alone."""
MAX_BLIND_SECONDS = 3.0
"""For which the last pose still counts as a hint."""
USER_HINT_SECONDS = 10.0
MIN_CONTRAST = 4.0


class MapLocalizer:
    def __init__(self, site: Site, settings: AbsoluteSettings) -> None:
        self._depth, self._settings = site.depth, settings
        places = Places(site)
        self._search, self._matcher = GlobalSearch(site, places), PatchMatcher(site, places, settings.max_patches)
        self._landmarks, self._shutter = Landmarks(site.depth), Shutter()
        self.forget()

    def forget(self) -> None:
        self._belief: Belief | None = None
        self._last_match: Match | None = None
        self._velocity = np.zeros(6)
        self._last_pose: Pose | None = None
        self._breaks = 0
        self._user_hint: Hint | None = None
        # Seconds since any match, a full match, any pose and a search. They sum intervals, because stamps can jump back.
        self._unmatched = self._unsure = self._blind = 0.0
        self._unsearched = np.inf

    def suggest(self, map_from_camera: Pose) -> None:
        """Start again, preferring a place within a metre and half a radian of this one. The image must still agree."""
        self.forget()
        self._user_hint = Hint(map_from_camera, 1.0, 0.5)

    def locate(self, flow: Flow) -> Fix | None:
        elapsed = flow.interval if np.isfinite(flow.interval) else self._settings.search_interval
        self._unmatched, self._unsure, self._blind = (clock + elapsed for clock in (self._unmatched, self._unsure, self._blind))
        self._unsearched += elapsed
        previous, guess = self._belief, self._predict(flow)
        self._velocity = _velocity(previous, guess, flow.interval)
        view = View(flow.camera, Pyramid(flow.image), self._velocity, self._shutter.readout)
        match = self._track(view, guess.map_from_camera) if guess else None
        if match and match.share >= MIN_SHARE:
            self._unsure = 0.0
        elif self._search_is_due(carried=guess is not None) and (found := self._look_up(flow, view, guess)):
            match, previous, guess, self._unsure, self._user_hint = found, None, None, 0.0, None

        self._belief = match.belief if match else guess
        if match and guess and match.belief.deviation > WEAK_MATCH * self._depth:
            self._belief = guess.merged(match.belief)
        if previous and self._belief:
            self._velocity = _velocity(previous, self._belief, flow.interval)
        else:
            self._landmarks.forget()
        self._breaks = 0 if self._belief else self._breaks + flow.broken
        if self._belief:
            self._last_pose, self._blind = self._belief.map_from_camera, 0.0
        return self._fix(flow, view, match) if match else None

    def _predict(self, flow: Flow) -> Belief | None:
        if self._belief is None or self._last_match is None or flow.broken or self._unmatched > MAX_CARRIED_SECONDS:
            return None
        previous, seconds = self._belief.map_from_camera, flow.interval
        expected = Belief.within(previous @ from_step(self._velocity * seconds), (0.1 + 4 * seconds) * seconds, 2 * seconds)
        step = self._landmarks.follow(flow, previous, expected, self._last_match.points)
        return step and Belief(step.map_from_camera, self._belief.covariance + 9 * step.covariance)

    def _track(self, view: View, guess: Pose) -> Match | None:
        match = self._matcher.match(view, guess)
        if match and self._last_match and match.share > 0.7 * self._last_match.share:
            return match
        widely = self._matcher.converge(view, guess)
        # A wide look finds a few patches almost anywhere, so it must find many.
        better = widely and len(widely.points) >= (max(MIN_PATCHES, len(match.points)) if match else MIN_PATCHES)
        return widely if better else match

    def _search_is_due(self, carried: bool) -> bool:
        """A search costs twenty tracked frames. It waits while the flow carries the pose, and slows down while it fails."""
        interval = self._settings.search_interval
        if carried:
            return self._unsure > 3 * interval and self._unsearched >= max(3 * interval, 0.3 * self._unsure)
        return self._unsearched >= min(max(interval, 0.05 * self._unsure), 4 * interval)

    def _look_up(self, flow: Flow, view: View, guess: Belief | None) -> Match | None:
        if cv2.meanStdDev(flow.image)[1].item() < MIN_CONTRAST:
            return None
        self._unsearched, hint = 0.0, self._hint(flow, guess)
        hypotheses = []
        for candidate in self._search.candidates(flow.camera, flow.image, hint.map_from_camera if hint else None):
            if match := self._matcher.converge(view, candidate.map_from_camera):
                hypotheses.append(Hypothesis(match, candidate.distinctive))
        return recognize(hypotheses, hint, self._depth)

    def _hint(self, flow: Flow, guess: Belief | None) -> Hint | None:
        if guess:
            return Hint(guess.map_from_camera, 0.2 + 0.2 * self._unmatched, 0.1 + 0.05 * self._unmatched)
        # An occlusion breaks the flow more than once, or not at all. A single break is a jump to another place.
        if self._last_pose is not None and self._blind < MAX_BLIND_SECONDS and self._breaks + flow.broken != 1:
            return Hint(self._last_pose, 0.2 + 0.6 * self._blind, 0.2 + self._blind)
        return self._user_hint if self._unsure < USER_HINT_SECONDS else None

    def _fix(self, flow: Flow, view: View, match: Match) -> Fix | None:
        self._last_match, self._unmatched, belief = match, 0.0, match.belief
        self._shutter.learn(flow.camera, belief.map_from_camera, match.points, match.seen, view.velocity)
        if belief.deviation > MAX_DEVIATION:
            return None
        pixels = match.seen * (flow.camera.fx, flow.camera.fy) + (flow.camera.cx, flow.camera.cy)
        return Fix(flow.stamp, belief.map_from_camera, belief.covariance, pixels)


def _velocity(earlier: Belief | None, later: Belief | None, seconds: float) -> Array:
    return to_step(invert(earlier.map_from_camera) @ later.map_from_camera) / seconds if earlier and later else np.zeros(6)
