"""The absolute estimator: tracks the camera through the map's patches, and searches the whole map when it cannot."""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from posefusion_ros.absolute.hints import LAST_POSE_SECONDS, Hints
from posefusion_ros.absolute.landmarks import Landmarks
from posefusion_ros.absolute.patch_matcher import Match, PatchMatcher, View
from posefusion_ros.absolute.recognition import MIN_EVIDENCE, MIN_PATCHES, MIN_SHARE, Hint, Hypothesis, Recognizer
from posefusion_ros.absolute.schedule import SearchSchedule
from posefusion_ros.absolute.search import Clues, GlobalSearch
from posefusion_ros.absolute.shutter import Shutter
from posefusion_ros.estimates import Fix, Reason
from posefusion_ros.geometry.pose import Array, Pose, deviations, from_step, invert, to_step
from posefusion_ros.geometry.resection import Belief
from posefusion_ros.mapping.places import Places
from posefusion_ros.mapping.site import Site
from posefusion_ros.settings import AbsoluteSettings
from posefusion_ros.vision.flow import Flow
from posefusion_ros.vision.patches import Pyramid

MAX_DEVIATIONS = (0.25, np.radians(6))
"""Of a published pose, in metres and radians."""
MIN_PUBLISHED_PATCHES = 20
"""Fewer can fit by chance, on the print of something close to the lens."""
FEW_PATCHES = 80
"""When the usual number of patches gives fewer inliers, the next frame tries more."""
WEAK_MATCH = 0.002
"""A deviation, as a share of the scene's depth, past which the flow has a say in the next guess."""
MAX_CARRIED_SECONDS = 6.0
"""On landmarks alone."""
MIN_CONTRAST = 4.0


class MapLocalizer:
    def __init__(
        self, site: Site, settings: AbsoluteSettings, search: Callable[[Site, Places, str], GlobalSearch] = GlobalSearch
    ) -> None:
        self._depth, self._search_interval, places = site.depth, settings.search_interval, Places(site)
        self._max_patches = settings.max_patches
        self._matcher = PatchMatcher(site, places, settings.max_patches)
        self._recognizer = Recognizer(site, places, self._matcher, search(site, places, settings.device))
        self._landmarks, self._shutter = Landmarks(site.depth), Shutter()
        self.forget()

    def forget(self) -> None:
        self.reason: Reason | None = None
        self._shown: Fix | None = None
        self._belief: Belief | None = None
        self._place: Hypothesis | None = None
        """What `_belief` rests on, with its latest match."""
        self._velocity = np.zeros(6)
        self._schedule, self._hints = SearchSchedule(self._search_interval), Hints()
        self._since_match = 0.0

    def suggest(self, map_from_camera: Pose) -> None:
        """Start again, preferring a place within a metre and half a radian of this one. The image must still agree."""
        self.forget()
        self._hints = Hints(map_from_camera)

    def locate(self, flow: Flow) -> Fix | None:
        if flow.repeated:
            if not (shown := self._shown):
                return None
            step = self._velocity * flow.interval
            return replace(shown, stamp=flow.stamp, covariance=shown.covariance + np.outer(step, step))
        self._tick(flow)
        previous, guess = self._belief, self._predict(flow)
        velocity = _velocity(previous, guess, flow.interval)
        view = View(flow.camera, flow.image, Pyramid(flow.image), velocity, self._shutter.readout)
        place = self._track(view, guess.map_from_camera) if guess else None
        if place and not place.confirmed and place.evidence >= MIN_EVIDENCE / 3:
            self._place = place = self._recognizer.look_again(view, place)
        trusted = guess if self._place and self._place.confirmed else None
        if place and trusted and place.match.share >= MIN_SHARE:
            self._schedule.note_tracked()
            self._hints.drop_users()
            found = self._audit(view, trusted, place)
        else:
            found = self._search(view, trusted, None if trusted else place)
        if found:
            if not (place and found.match is place.match):
                previous = guess = None
            place = found

        self._belief = place.match.belief if place else trusted
        if place and guess and deviations(place.match.belief.covariance)[0] > WEAK_MATCH * self._depth:
            self._belief = guess.merged(place.match.belief)
        self._velocity = _velocity(previous, self._belief, flow.interval)
        if not (previous and self._belief):
            self._landmarks.forget()
        if place:
            self._place, self._since_match = place, 0.0
        if self._belief and self._place and self._place.confirmed:
            self._hints.note_pose(self._belief.map_from_camera)
        fix = self._fix(flow, view, place.match) if place and place.confirmed else None
        self.reason = None if fix else Reason.UNCERTAIN if place else Reason.UNMAPPED
        self._shown = fix
        return fix

    def _tick(self, flow: Flow) -> None:
        after_gap = not np.isfinite(flow.interval)
        elapsed = LAST_POSE_SECONDS * (self._hints.last_pose is not None) if after_gap else flow.interval
        self._since_match += elapsed
        self._schedule.tick(elapsed, after_gap)
        self._hints.tick(elapsed, flow.broken)

    def _predict(self, flow: Flow) -> Belief | None:
        if self._belief is None or self._place is None or flow.broken or self._since_match > MAX_CARRIED_SECONDS:
            return None
        previous, seconds = self._belief.map_from_camera, flow.interval
        expected = Belief.within(previous @ from_step(self._velocity * seconds), (0.1 + 4 * seconds) * seconds, 2 * seconds)
        step = self._landmarks.follow(flow, previous, expected, self._place.match.points)
        return step and Belief(step.map_from_camera, self._belief.covariance + 9 * step.covariance)

    def _track(self, view: View, guess: Pose) -> Hypothesis | None:
        assert self._place is not None
        last = self._place.match
        thorough = self._place.confirmed and len(last.points) * min(1, self._max_patches / last.expected) < FEW_PATCHES
        match = self._matcher.match(view, guess, thorough=thorough)
        if not match or match.share < 0.6 * last.share:
            widely = self._matcher.converge(view, guess)
            # A wide look finds a few patches almost anywhere, so it must find many.
            if widely and len(widely.points) >= max(MIN_PATCHES, len(match.points) if match else 0):
                match = widely
        return replace(self._place, match=match) if match else None

    def _audit(self, view: View, trusted: Belief, place: Hypothesis) -> Hypothesis | None:
        """A twin aisle tracks as well as the right one, so a mistake, or a jump that the flow missed, would otherwise last."""
        if not (self._schedule.take_audit() and self._recognizer.doubts(view, place.match)):
            return None
        found = self._recognizer.recognize(view, Clues(stance=trusted.map_from_camera), None, place)
        # A place that fits much better ends the trust in this one, even before it has earned its own.
        return found if found and (found.confirmed or found.match.share > 1.5 * place.match.share) else None

    def _search(self, view: View, trusted: Belief | None, on_trial: Hypothesis | None) -> Hypothesis | None:
        if not self._schedule.search_is_due(bool(trusted), on_trial) or cv2.meanStdDev(view.image)[1].item() < MIN_CONTRAST:
            return None
        drift = self._since_match
        hint = Hint(trusted.map_from_camera, 0.2 + 0.2 * drift, 0.1 + 0.05 * drift) if trusted else self._hints.best()
        stance = on_trial.match.belief.map_from_camera if on_trial else self._hints.last_pose
        clues = Clues(hint.map_from_camera if hint else None, stance, self._schedule.failures)
        found = self._recognizer.recognize(view, clues, hint, on_trial)
        self._schedule.note_search(confirmed=bool(found and found.confirmed))
        return found if found and (found.confirmed or not trusted) else None

    def _fix(self, flow: Flow, view: View, match: Match) -> Fix | None:
        camera, belief = view.camera, match.belief
        self._shutter.learn(camera, belief.map_from_camera, match.points, match.seen, view.velocity)
        covariance = _variance_factor(match, flow.speed, view.readout) * belief.covariance
        if (deviations(covariance) > MAX_DEVIATIONS).any() or len(match.points) < MIN_PUBLISHED_PATCHES:
            return None
        return Fix(flow.stamp, belief.map_from_camera, covariance, match.seen * (camera.fx, camera.fy) + (camera.cx, camera.cy))


def _variance_factor(match: Match, speed: float, readout: float) -> float:
    """The true variance over the fit's, which takes patches for independent. Fitted to the simulated sites."""
    few, changed = 1 + (64 / len(match.points)) ** 2, 1 + 1.2 * (1 - match.share) ** 2 / match.share
    return 2 * few * changed * (1 + (speed / 400) ** 2 + abs(readout) * speed / 0.65)


def _velocity(earlier: Belief | None, later: Belief | None, seconds: float) -> Array:
    return to_step(invert(earlier.map_from_camera) @ later.map_from_camera) / seconds if earlier and later else np.zeros(6)
