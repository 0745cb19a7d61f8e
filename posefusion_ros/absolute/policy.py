"""Every limit by which the map localizer decides. Evidence is the share of a view's singular patches that are found."""

from dataclasses import dataclass

import numpy as np

from posefusion_ros.absolute.lens import FOCAL
from posefusion_ros.absolute.patch_matcher import Match
from posefusion_ros.geometry.pose import deviations


@dataclass(frozen=True)
class Policy:
    # What is published. Pairs are metres and radians.
    max_deviations: tuple[float, float] = (0.1, np.radians(3))
    """Of what the image itself leaves open. An error of 25 cm is then rare."""
    max_deviation_with_lens: float = 0.15
    alert_limits: tuple[float, float] = (0.75, np.radians(8))
    protection_sigmas: float = 2.0
    min_sightings: int = 12
    """Each half must overdetermine a pose."""
    chance_share: float = 0.15
    min_support: int = 8
    """Spots that were found side by side, where most of the view is not."""
    max_focal_error: float = 0.15
    max_focal_jump: float = 0.02
    """A picture of a place fits it too, but with a focal length that depends on how far away the picture is."""

    # What makes a place credible, and then certain.
    min_share: float = 0.2
    min_first_sightings: int = 25
    max_first_angle: float = np.radians(0.3)
    """One flat thing, such as a sign, fits about as well from two quite different poses. It pins the angle only loosely."""
    min_retention: float = 0.8
    """With so many of its corners found again, a place has outlasted a break in the flow. A twin lacks the singular ones."""
    max_unexplained: float = 0.2
    clear_share: float = 0.3
    """A place that leaves more of its view unexplained, and finds fewer of its patches, serves probation."""
    min_overlap: float = 0.7
    """Of the image that a tracked place fits, another must fit this much to take over."""
    min_twin_distance: float = 2.0
    max_carried_deviation: float = 0.5
    """From a looser pose, the patches could lock on to a twin."""
    hinted_evidence: float = 0.07
    promising_evidence: float = 0.1
    """A wrong place in a symmetric building can reach this in one view, so it needs a second."""
    sure_evidence: float = 0.14
    overwhelming_evidence: float = 0.22
    """Twins are not looked for then, which halves the wait after a jump."""
    twin_finds: float = 14
    twin_share: float = 0.08
    """A twin that was never surveyed has so many singular finds by its structure, and this share of the rest by its stock."""
    whole_view: float = 0.17
    rich_support: int = 30
    min_spots: int = 5
    """A view with so little unexplained, so much support and so many singular spots needs no count of finds."""
    rival_margin: float = 2.0
    harmless_difference: tuple[float, float] = (0.1, 0.06)
    second_look: float = 0.03
    """The change of view, in about radians, that makes a second view."""
    max_speed_gain: float = 1.5
    """Metres a second, while the last pose lasts."""
    spots_to_doubt: int = 20

    # Seconds.
    search_interval: float = 0.12
    audit_interval: float = 2.0
    probation: float = 0.5
    """For which a place must hold steady if it contradicts the motion or the lens."""
    wariness: float = 3.0
    """For which every place serves probation after one that did not look like the real thing."""
    contest_lasts: float = 2.0
    """For which neither of two places in one view is believed, should the other merely pass out of sight."""
    max_carried: float = 6.0
    max_disputed: float = 0.3
    """For which a flow that shows two motions may carry the pose."""
    max_candidate_gap: float = 0.3
    just_left: float = 0.1
    """For which the last pose is near enough to tell a place from a decoy."""
    last_pose_lasts: float = 3.0
    user_hint_lasts: float = 10.0

    def doubts_lens(self, match: Match) -> bool:
        return bool(match.focal_jump > self.max_focal_jump or abs(match.lens.mean[FOCAL]) > self.max_focal_error)

    def is_chance(self, match: Match) -> bool:
        """A few scattered patches fit the print of anything."""
        return match.share < self.chance_share and match.support < self.min_support

    def is_worth_following(self, match: Match) -> bool:
        """Most of the view may be hidden by a mover, which only the flow will show."""
        return self.is_credible(match) or match.support >= 2 * self.min_support

    def is_credible(self, match: Match) -> bool:
        pinned = deviations(match.solution.covariance)[1] < self.max_first_angle
        return bool(match.share >= self.min_share and len(match.points) >= self.min_first_sightings and pinned)
