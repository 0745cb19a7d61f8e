"""Following a place into the next frame: predict its pose, then match the map's patches there."""

from dataclasses import replace

import numpy as np

from posefusion_ros.absolute.integrity import covariance_of, fit_covariance
from posefusion_ros.absolute.landmarks import Landmarks
from posefusion_ros.absolute.patch_matcher import Match, PatchMatcher
from posefusion_ros.absolute.policy import Policy
from posefusion_ros.absolute.states import Track
from posefusion_ros.absolute.view import View
from posefusion_ros.geometry.pose import Array, Pose, from_step, invert, to_step
from posefusion_ros.geometry.resection import Belief
from posefusion_ros.mapping.places import Places
from posefusion_ros.mapping.site import Site
from posefusion_ros.vision.flow import Flow

FEW_PATCHES, THOROUGH = 80, 3
"""When the usual number of patches gives fewer inliers than the first, the next frame tries so many times as many."""
AS_GOOD = 0.75
"""A match that keeps this much of the last one's share needs no second guess."""
POOR = 0.25
"""With a lower share of its corners found, a match may have settled on one part of the view."""
SHARP = 0.5
"""An image in which this share of the corners is found has no streak worth undoing."""
WEAK = 0.0035
"""A fit's deviation, as a share of the scene's depth."""
UNKNOWN_SPEED = 0.2
"""Scene depths a second: a few metres in a hall, and a car's speed on a street."""
GATE_SIGMAS = 5
DISPUTED = 0.2
"""With this share of its tracks on movers, the flow may have taken the site for the mover."""
NEW_VIEW, NEW_MOMENT = 0.2, 2.0
"""The change of view in radians, or the seconds, after which a frame says something new of the lens."""


class Follower:
    def __init__(self, site: Site, places: Places, policy: Policy, patches: int) -> None:
        self._matcher, self._places, self._patches = PatchMatcher(site, places), places, patches
        self._landmarks, self._depth = Landmarks(site.depth), site.depth
        self._policy = policy
        self._followed: Track | None = None

    def follow(self, view: View, flow: Flow, track: Track) -> Track:
        previous, seconds = track.belief.map_from_camera, flow.interval
        view = replace(view, lens=track.match.lens)
        steady = self._steady(track, seconds)
        if track is not self._followed or flow.broken:
            self._landmarks.forget()
        motions = [] if flow.broken else self._landmarks.follow(flow, view.camera, previous, steady, track.match.points)
        motions = [one for one in motions if _is_reachable(steady, track, one.belief)]
        # The landmarks' depths err together, which their covariance leaves out.
        step = Belief(motions[0].belief.map_from_camera, 9 * motions[0].belief.covariance) if motions else steady
        belief = Belief(step.map_from_camera, track.belief.covariance + step.covariance)
        view = replace(view, velocity=_velocity(previous, step.map_from_camera, seconds), movers=self._landmarks.movers(flow))
        guesses = [*(one.belief.map_from_camera for one in motions), steady.map_from_camera]
        match = self._best_match(view, track.match, guesses, seconds)
        if match and not _is_reachable(steady, track, Belief(match.map_from_camera, covariance_of(match))):
            match = None
        self._landmarks.settle(flow, motions, match if match and match.support >= self._policy.min_support else None)
        belief = self._corrected(belief, match) if match else belief
        disputed = view.movers.share > DISPUTED or (track.disputed and not (match and _corners(match) > SHARP))
        velocity = _velocity(previous, belief.map_from_camera, seconds)
        self._followed = Track(belief, velocity, match or track.match, 0.0 if match else track.unmatched + seconds, disputed)
        return self._followed

    def _steady(self, track: Track, seconds: float) -> Belief:
        """Where the camera is if it has kept its velocity."""
        if track.velocity is None:
            return Belief.within(track.belief.map_from_camera, UNKNOWN_SPEED * self._depth * seconds, 2 * seconds)
        ahead = track.belief.map_from_camera @ from_step(track.velocity * seconds)
        return Belief.within(ahead, (0.1 + 4 * seconds) * seconds, 2 * seconds)

    def _best_match(self, view: View, last: Match, guesses: list[Pose], seconds: float) -> Match | None:
        """Each further try is made only while the best so far is poor. The flow may have followed a mover."""
        matcher, first = self._matcher, guesses[0]
        thorough = len(last.points) * min(1, self._patches / len(last.selection.index)) < FEW_PATCHES
        chosen = matcher.select(view.camera, first, self._patches * (THOROUGH if thorough else 1), last.selection)
        novelty = min(1, float(self._places.difference(last.map_from_camera, first)) / NEW_VIEW + seconds / NEW_MOMENT)
        best, enough = matcher.match(view, first, chosen, novelty), AS_GOOD * _corners(last)

        def better(other: Match | None) -> Match | None:
            return max(best, other, key=_corners)

        if _corners(best) < max(enough, SHARP) and (sharpened := view.sharpened()):
            best = better(matcher.match(sharpened, best.map_from_camera if best else first, chosen, novelty))
            view = sharpened if best and best.view.image is sharpened.image else view
        for guess in guesses[1:]:
            best = better(matcher.match(view, guess, chosen, novelty)) if _corners(best) < enough else best
        if _corners(best) < max(enough, POOR):
            rough = matcher.match(
                view,
                best.map_from_camera if best else first,
                matcher.select(view.camera, first, self._patches, chosen),
                0,
                wide=True,
            )
            # A wide look finds a few patches almost anywhere, so it must find many.
            if rough and len(rough.points) >= 25:
                best = better(matcher.match(view, rough.map_from_camera, chosen, novelty))
        return None if best and self._policy.is_chance(best) else best

    def _corrected(self, predicted: Belief, match: Match) -> Belief:
        """The flow steadies a weak match, but never beyond the match's own spread: a mover would drag it away."""
        measured = Belief(match.map_from_camera, covariance_of(match))
        if np.trace(fit_covariance(match)[:3, :3]) < (WEAK * self._depth) ** 2:
            return measured
        merged = predicted.merged(measured)
        shift = to_step(invert(measured.map_from_camera) @ merged.map_from_camera)
        return merged if shift @ np.linalg.solve(measured.covariance, shift) < len(shift) else measured


def _is_reachable(steady: Belief, track: Track, place: Belief) -> bool:
    """The innovation gate. In a building that repeats, the flow and the patches can both lock on one bay away."""
    # The last pose's error counts again through the velocity that it gave.
    covariance = (steady.covariance + 4 * track.belief.covariance + place.covariance)[:3, :3]
    innovation = to_step(invert(steady.map_from_camera) @ place.map_from_camera)[:3]
    return bool(innovation @ np.linalg.solve(covariance, innovation) < GATE_SIGMAS**2)


def _corners(match: Match | None) -> float:
    return match.corner_share if match else -1


def _velocity(earlier: Pose, later: Pose, seconds: float) -> Array:
    return np.asarray(to_step(invert(earlier) @ later) / seconds)
