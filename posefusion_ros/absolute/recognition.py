"""Whether a search has found the one place that the image shows. Aisles repeat, and no pose is better than a wrong one."""

from collections.abc import Sequence
from dataclasses import dataclass

from posefusion_ros.absolute.patch_matcher import Match
from posefusion_ros.geometry.pose import Pose, separation

MIN_SHARE = 0.2
MIN_DISTINCTIVE = 6
MIN_EVIDENCE = 4.0
MIN_HINTED_SHARE = 0.25
MIN_PATCHES = 25
RIVAL_MARGIN = 3.0
SAME_PLACE = 0.03
"""In radians, and as a share of the scene's depth."""


@dataclass(frozen=True)
class Hint:
    """The camera is known to be within these metres and radians of a pose."""

    map_from_camera: Pose
    metres: float
    radians: float

    def admits(self, match: Match) -> bool:
        metres, radians = separation(self.map_from_camera, match.belief.map_from_camera)
        return bool(metres < self.metres and radians < self.radians)


@dataclass(frozen=True)
class Hypothesis:
    match: Match
    distinctive: int

    @property
    def evidence(self) -> float:
        """A twin shows the repeating structure but nothing distinctive; a moved carton shows the opposite."""
        return self.match.share * self.distinctive


def recognize(hypotheses: Sequence[Hypothesis], hint: Hint | None, depth: float) -> Match | None:
    credible = [one for one in hypotheses if one.match.share >= MIN_SHARE and len(one.match.points) >= MIN_PATCHES]
    if not credible:
        return None
    best = max(credible, key=lambda one: one.evidence)
    here = Hint(best.match.belief.map_from_camera, SAME_PLACE * depth, SAME_PLACE)
    rivals = [one for one in credible if not here.admits(one.match)]
    unrivalled = all(best.evidence > RIVAL_MARGIN * one.evidence and best.match.share > one.match.share for one in rivals)
    if best.distinctive >= MIN_DISTINCTIVE and best.evidence >= MIN_EVIDENCE and unrivalled:
        return best.match
    fullest = max(one.match.share for one in credible)
    hinted = [one.match for one in credible if hint and hint.admits(one.match)]
    return max(
        (match for match in hinted if match.share >= max(MIN_HINTED_SHARE, 0.9 * fullest)), key=lambda m: m.share, default=None
    )
