"""Finding the one place that an image shows. Aisles repeat, and no pose is better than a wrong one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from posefusion_ros.absolute.patch_matcher import Match, PatchMatcher, View
from posefusion_ros.absolute.search import GlobalSearch
from posefusion_ros.geometry.pose import Array, Pose, separation

MIN_SHARE = 0.2
MIN_PATCHES = 25
MIN_SPREAD = 0.08
"""Of the matched patches, as a standard deviation on the plane z = 1."""
MIN_DISTINCTIVE = 6
MIN_EVIDENCE = 5.0
MIN_GATHERED_EVIDENCE = 6.0
VIEWS_GATHERED = 8
MIN_HINTED_SHARE = 0.25
RIVAL_MARGIN = 3.0
HARMLESS_DIFFERENCE = (0.1, 0.06)
"""Metres and radians within which two hypotheses are not rivals."""
SAME_PLACE = 0.02
"""In radians, and as a share of the scene's depth."""


@dataclass(frozen=True)
class Hint:
    """The camera is known to be within these metres and radians of a pose."""

    map_from_camera: Pose
    metres: float
    radians: float

    def admits(self, map_from_camera: Pose) -> bool:
        metres, radians = separation(self.map_from_camera, map_from_camera)
        return bool(metres < self.metres and radians < self.radians)


@dataclass(frozen=True)
class Hypothesis:
    match: Match
    proof: tuple[frozenset[int], ...] = ()
    """The distinctive points that each search has seen, the latest first."""
    confirmed: bool = False

    def evidence(self, views: int = VIEWS_GATHERED) -> float:
        """A twin shows the repeating structure but nothing distinctive; a moved carton shows the opposite."""
        distinctive = len(frozenset().union(*self.proof[:views]))
        return self.match.share * distinctive * (distinctive >= MIN_DISTINCTIVE)


class Recognizer:
    def __init__(self, search: GlobalSearch, matcher: PatchMatcher, depth: float) -> None:
        self._search, self._matcher, self._depth = search, matcher, depth

    def recognize(self, image: Array, view: View, hint: Hint | None, on_trial: Hypothesis | None) -> Hypothesis | None:
        """The likeliest place. One that is not yet confirmed can be tracked in silence and come back as `on_trial`."""
        query = self._search.query(view.camera, image)
        found = [on_trial] if on_trial else []
        for pose in self._search.candidates(query, hint.map_from_camera if hint else None):
            if self._is_new(pose, found) and (match := self._matcher.converge(view, pose)):
                found += [Hypothesis(match)] if self._is_new(match.belief.map_from_camera, found) else []
        credible = []
        for one in found:
            if _is_credible(one.match):
                latest = self._search.distinctive(query, one.match.belief.map_from_camera)
                credible.append(Hypothesis(one.match, (latest, *one.proof)[:VIEWS_GATHERED]))
        return _judge(credible, hint) if credible else None

    def _is_new(self, pose: Pose, found: Sequence[Hypothesis]) -> bool:
        here = Hint(pose, SAME_PLACE * self._depth, SAME_PLACE)
        return not any(here.admits(one.match.belief.map_from_camera) for one in found)


def _is_credible(match: Match) -> bool:
    # One small flat thing, such as a sign, fits equally well from two quite different poses.
    spread = np.linalg.det(np.cov(match.seen.T)) ** 0.25
    return bool(match.share >= MIN_SHARE and len(match.points) >= MIN_PATCHES and spread >= MIN_SPREAD)


def _judge(credible: Sequence[Hypothesis], hint: Hint | None) -> Hypothesis:
    best = max(credible, key=lambda one: (one.evidence(1), one.match.share))
    near_best = Hint(best.match.belief.map_from_camera, *HARMLESS_DIFFERENCE)
    rivals = [one for one in credible if not near_best.admits(one.match.belief.map_from_camera)]
    unrivalled = all(best.evidence() > RIVAL_MARGIN * one.evidence() and best.match.share > one.match.share for one in rivals)
    if unrivalled and (best.evidence(1) >= MIN_EVIDENCE or best.evidence() >= MIN_GATHERED_EVIDENCE):
        return replace(best, confirmed=True)
    fullest = max(credible, key=lambda one: one.match.share)
    for one in credible:
        as_full = one.match.share >= max(MIN_HINTED_SHARE, 0.9 * fullest.match.share)
        if as_full and hint and hint.admits(one.match.belief.map_from_camera):
            return replace(one, confirmed=True)
    return fullest
