"""The search: from an image to the places that it may show, best first. It decides nothing, and keeps nothing."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np

from posefusion_ros.absolute.decoys import is_framed, is_roofless, unexplained_share
from posefusion_ros.absolute.patch_matcher import Match, PatchMatcher
from posefusion_ros.absolute.policy import Policy
from posefusion_ros.absolute.search import Clues, GlobalSearch, Query
from posefusion_ros.absolute.singular import SingularPatches
from posefusion_ros.absolute.twins import Twins
from posefusion_ros.absolute.view import View
from posefusion_ros.geometry.pose import Pose, separation
from posefusion_ros.mapping.places import Places
from posefusion_ros.mapping.site import Site

CANDIDATES_CHECKED = 4
SAME_PLACE = 0.02
"""In radians, and as a share of the scene's depth."""


@dataclass(frozen=True)
class Hypothesis:
    match: Match
    evidence: float = 0.0
    spots: float = 0.0
    """How many singular spots it should have shown."""
    detached: bool = False
    """What fits is not joined to a building that fits: it may be a picture, or a rack that was moved."""
    unexplained: float = 0.0
    """The share of the view that shows something else."""
    contested: bool = False
    """Another part of the image shows another place."""
    finds: tuple[float, float] = (0, 0)
    """Found and expected: the singular patches and, at half weight, the features that resemble only one spot."""

    def is_distinctive(self, policy: Policy) -> bool:
        """Whether it shows more than a twin that was never surveyed would. The map takes that one's structure for singular."""
        found, expected = self.finds
        whole = (
            self.unexplained <= policy.whole_view and self.match.support >= policy.rich_support and self.spots >= policy.min_spots
        )
        return whole or (found - policy.twin_finds) / (expected + policy.twin_finds) > policy.twin_share


class Recognizer:
    def __init__(self, site: Site, places: Places, search: GlobalSearch, policy: Policy, patches: int) -> None:
        self._search, self._twins, self._matcher = search, Twins(site, places), PatchMatcher(site, places)
        self._singular = SingularPatches(site, self._twins, self._matcher)
        self._same_place, self._policy, self._patches = (SAME_PLACE * site.depth, SAME_PLACE), policy, patches

    def recognize(self, view: View, clues: Clues, followed: Match | None) -> list[Hypothesis]:
        """The places that are worth following. A match that is being `followed` competes with them."""
        found = self._recognize(view, clues, followed)
        if not _is_above(found, self._policy.sure_evidence) and (sharpened := view.sharpened()):
            again = self._recognize(sharpened, clues, None)
            return again if _is_above(again, found[0].evidence if found else 0) else found
        return found

    def _recognize(self, view: View, clues: Clues, followed: Match | None) -> list[Hypothesis]:
        query = self._search.query(view.camera, view.image)
        found: list[Hypothesis] = []
        known = [followed.map_from_camera] if followed else []
        candidates = chain(self._distinct(self._search.candidates(query, clues), known), self._mirrored(view, found))
        for match in chain(filter(None, [followed]), self._matches(view, query, candidates, known)):
            if self._policy.is_worth_following(match):
                found.append(self.weigh(match, query))
                if found[-1].evidence >= self._policy.overwhelming_evidence and found[-1].is_distinctive(self._policy):
                    break
        found.sort(key=lambda one: (-one.evidence, -one.match.share))
        if _is_above(found, self._policy.promising_evidence):
            doubted = not view.lens.is_known and found[0].unexplained > self._policy.whole_view
            better = self._matcher.through_other_lens(found[0].match, view.lens) if doubted else None
            if better and self._policy.doubts_lens(better):
                found[0] = self.weigh(better, query)
            found += self._in_the_rest(view, query, clues, found[0].match, known)
        # Structure alone fits some part of nearly any view, so a rival needs evidence of its own.
        rivals = [one.match for one in found if not one.detached and len(found) > 1 and self._has_evidence(one)]
        whole = [one.match for one in found if not one.detached]
        return [
            replace(
                one,
                contested=any(self._contests(rival, one.match) for rival in rivals),
                # Of two things that fit their own parts of the view, the one that fits less of it stands in the other.
                detached=one.detached
                or any(self._contests(other, one.match) for other in whole if other.share > one.match.share),
            )
            for one in found
        ]

    def weigh(self, match: Match, query: Query | None = None) -> Hypothesis:
        """By two tests that repeating structure fails. That of the features serves where a view has few singular patches."""
        view, pose = match.view, match.map_from_camera
        if not self._policy.is_credible(match):
            return Hypothesis(match)
        tally = self._singular.tally(view, pose)
        # A moved carton raises the features' agreement, but not the share of patches. Nor does a wall panel that of corners.
        share = min(match.share, (match.found & match.pinned).sum() / (match.pinned.sum() + 1))
        agreeing, clear = self._search.agreement(query.seen_by(view.camera), pose) if query else (0, 0)
        evidence = max(tally.share, 1.1 * share * agreeing / (clear + 20))
        detached, both = is_framed(match) or is_roofless(match), (tally.found + agreeing / 2, tally.expected + clear / 2)
        return Hypothesis(match, evidence, tally.expected, detached, unexplained_share(match), finds=both)

    def _in_the_rest(self, view: View, query: Query, clues: Clues, best: Match, known: list[Pose]) -> list[Hypothesis]:
        """A picture, or a rack that was moved whole, outshines the building around it. So the rest is searched by itself."""
        rest = query.only(~best.covers(query.pixels))
        if len(rest.seen) < len(query.seen) / 5:
            return []
        matches = self._matches(view, rest, self._distinct(self._search.candidates(rest, clues), known), known)
        return [self.weigh(match, query) for match in matches if self._policy.is_credible(match)]

    def _has_evidence(self, place: Hypothesis) -> bool:
        """One that is too hidden to be credible itself can still cast doubt on another."""
        match = place.match
        share = (
            place.evidence if self._policy.is_credible(match) else self._singular.tally(match.view, match.map_from_camera).share
        )
        return share >= self._policy.promising_evidence / 2

    def _contests(self, rival: Match, match: Match) -> bool:
        """Twins fit the same parts of the image. This rival fits others."""
        apart = not _is_within(rival.map_from_camera, match.map_from_camera, self._policy.harmless_difference)
        unexplained = ~match.covers(rival.tried[rival.found & rival.pinned])
        return bool(apart and unexplained.sum() >= max(self._policy.min_sightings, len(unexplained) / 2))

    def _distinct(self, poses: Iterable[Pose], known: Sequence[Pose]) -> Iterator[Pose]:
        known = list(known)
        for pose in islice((pose for pose in poses if self._is_new(pose, known)), CANDIDATES_CHECKED):
            known.append(pose)
            yield pose

    def _mirrored(self, view: View, credible: Sequence[Hypothesis]) -> Iterator[Pose]:
        """A wrong place has the most evidence in a symmetric building. The right one is then its image, features or not."""
        best = max(credible, key=lambda one: one.evidence, default=None)
        if best and best.evidence >= self._policy.promising_evidence / 2:
            pose = best.match.map_from_camera
            yield from (move @ pose for move in self._twins.symmetries(self._matcher.visible(view.camera, pose).index))

    def _matches(self, view: View, query: Query, candidates: Iterable[Pose], known: list[Pose]) -> Iterator[Match]:
        """Those that end at no `known` pose, which they then join."""
        for pose in candidates:
            match = self._matcher.converge(view, pose, self._patches, self._search.matches(query, pose))
            if match and self._is_new(match.map_from_camera, known):
                known.append(match.map_from_camera)
                yield match

    def _is_new(self, pose: Pose, others: Sequence[Pose]) -> bool:
        return not any(_is_within(pose, other, self._same_place) for other in others)


def _is_above(found: Sequence[Hypothesis], evidence: float) -> bool:
    return bool(found and found[0].evidence >= evidence)


def _is_within(pose: Pose, other: Pose, limits: tuple[float, float]) -> bool:
    return bool((np.array(separation(pose, other)) < limits).all())
