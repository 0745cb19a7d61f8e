"""Finding the one place that an image shows. Aisles repeat, and no pose is better than a wrong one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np

from posefusion_ros.absolute.patch_matcher import Match, PatchMatcher, View
from posefusion_ros.absolute.search import Clues, GlobalSearch, Query
from posefusion_ros.absolute.singular import SingularPatches
from posefusion_ros.absolute.twins import Twins
from posefusion_ros.geometry.pose import Pose, deviations, separation
from posefusion_ros.mapping.places import Places
from posefusion_ros.mapping.site import Site

CANDIDATES_CHECKED = 4
MIN_SHARE = 0.2
MIN_PATCHES = 25
MAX_ANGLE_DEVIATION = np.radians(0.2)
MIN_EVIDENCE, SURE_EVIDENCE = 0.1, 0.14
"""In simulated symmetric buildings, a wrong place has passed the first, and none the second."""
OVERWHELMING_EVIDENCE = 0.22
"""Rivals are not looked for then, which halves the wait after a jump."""
SECOND_LOOK = 0.03
"""The change of view, in about radians, after which evidence between the two counts as repeated."""
SPOTS_TO_DOUBT = 20
MIN_HINTED_SHARE = 0.25
RIVAL_MARGIN = 2.0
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
    min_evidence: float = 0.0

    def admits(self, map_from_camera: Pose) -> bool:
        metres, radians = separation(self.map_from_camera, map_from_camera)
        return bool(metres < self.metres and radians < self.radians)


@dataclass(frozen=True)
class Hypothesis:
    match: Match
    evidence: float = 0.0
    confirmed: bool = False
    promising_from: Pose | None = None
    """Where the camera was when the evidence first passed the lower bar."""


class Recognizer:
    def __init__(self, site: Site, places: Places, matcher: PatchMatcher, search: GlobalSearch) -> None:
        self._search, self._twins = search, Twins(site, places)
        self._singular = SingularPatches(site, self._twins, matcher)
        self._matcher, self._places, self._depth = matcher, places, site.depth

    def recognize(self, view: View, clues: Clues, hint: Hint | None, on_trial: Hypothesis | None) -> Hypothesis | None:
        """The likeliest place. One that is not yet confirmed can be tracked in silence and come back as `on_trial`."""
        query = self._search.query(view.camera, view.image)
        credible: list[Hypothesis] = []
        candidates = chain(self._distinct(self._search.candidates(query, clues), on_trial), self._mirrored(view, credible))
        for match in filter(_is_credible, self._matches(view, candidates, on_trial)):
            credible.append(Hypothesis(match, self._evidence(view, query, match)))
            if credible[-1].evidence >= OVERWHELMING_EVIDENCE:
                return replace(credible[-1], confirmed=True)
        if not credible:
            return None
        best = max(credible, key=lambda one: (one.evidence, one.match.share))
        if best.evidence >= MIN_EVIDENCE and _is_unrivalled(best, credible):
            best = replace(best, confirmed=best.evidence >= SURE_EVIDENCE, promising_from=best.match.belief.map_from_camera)
        if on_trial and on_trial.promising_from is not None and best.match is on_trial.match:
            best = replace(best, promising_from=on_trial.promising_from)
        return best if best.confirmed or not hint else _hinted(credible, hint) or best

    def look_again(self, view: View, on_trial: Hypothesis) -> Hypothesis:
        """The evidence in this view, which needs no search. It confirms a place that was promising from elsewhere too."""
        pose, first = on_trial.match.belief.map_from_camera, on_trial.promising_from
        evidence = self._singular.tally(view, pose).share if _is_credible(on_trial.match) else 0.0
        repeated = evidence >= MIN_EVIDENCE and first is not None and self._places.difference(first, pose) > SECOND_LOOK
        return replace(on_trial, evidence=evidence, confirmed=bool(repeated))

    def doubts(self, view: View, match: Match) -> bool:
        """Whether the structure fits but what stands in it does not, as in a twin aisle."""
        tally = self._singular.tally(view, match.belief.map_from_camera)
        return tally.expected >= SPOTS_TO_DOUBT and tally.share < MIN_EVIDENCE / 2

    def _distinct(self, poses: Iterable[Pose], on_trial: Hypothesis | None) -> Iterator[Pose]:
        known = [on_trial.match.belief.map_from_camera] if on_trial else []
        for pose in islice((pose for pose in poses if self._is_new(pose, known)), CANDIDATES_CHECKED):
            known.append(pose)
            yield pose

    def _mirrored(self, view: View, credible: Sequence[Hypothesis]) -> Iterator[Pose]:
        """A wrong place has the most evidence in a symmetric building. The right one is then its image, features or not."""
        best = max(credible, key=lambda one: one.evidence, default=None)
        if best and best.evidence >= MIN_EVIDENCE / 2:
            pose = best.match.belief.map_from_camera
            yield from (move @ pose for move in self._twins.symmetries(self._matcher.visible(view.camera, pose).index))

    def _matches(self, view: View, candidates: Iterable[Pose], on_trial: Hypothesis | None) -> Iterator[Match]:
        found: list[Pose] = []
        for match in chain([on_trial and on_trial.match], (self._matcher.converge(view, pose) for pose in candidates)):
            if match and self._is_new(match.belief.map_from_camera, found):
                found.append(match.belief.map_from_camera)
                yield match

    def _evidence(self, view: View, query: Query, match: Match) -> float:
        """Two tests that repeating structure fails. The features' serves where a view has few singular patches."""
        pose = match.belief.map_from_camera
        # A moved carton raises the features' agreement, but not the share of patches.
        return max(self._singular.tally(view, pose).share, 1.1 * match.share * self._search.agreement(query, pose))

    def _is_new(self, pose: Pose, others: Sequence[Pose]) -> bool:
        here = Hint(pose, SAME_PLACE * self._depth, SAME_PLACE)
        return not any(map(here.admits, others))


def _is_credible(match: Match) -> bool:
    # One flat thing, such as a sign, fits about as well from two quite different poses. It pins the angle only loosely.
    pinned = deviations(match.belief.covariance)[1] < MAX_ANGLE_DEVIATION
    return bool(match.share >= MIN_SHARE and len(match.points) >= MIN_PATCHES and pinned)


def _is_unrivalled(best: Hypothesis, credible: Sequence[Hypothesis]) -> bool:
    near_best = Hint(best.match.belief.map_from_camera, *HARMLESS_DIFFERENCE)
    rivals = [one for one in credible if not near_best.admits(one.match.belief.map_from_camera)]
    return all(best.evidence > RIVAL_MARGIN * one.evidence and best.match.share > one.match.share for one in rivals)


def _hinted(credible: Sequence[Hypothesis], hint: Hint) -> Hypothesis | None:
    needed = max(MIN_HINTED_SHARE, *(0.9 * one.match.share for one in credible))
    for one in credible:
        if one.match.share >= needed and one.evidence >= hint.min_evidence and hint.admits(one.match.belief.map_from_camera):
            return replace(one, confirmed=True)
    return None
