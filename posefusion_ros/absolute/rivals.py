"""How a place that the search found stands against the others, and against the motion."""

from collections.abc import Sequence

import numpy as np

from posefusion_ros.absolute.hints import carried_hint
from posefusion_ros.absolute.patch_matcher import Match
from posefusion_ros.absolute.policy import Policy
from posefusion_ros.absolute.recognition import Hypothesis
from posefusion_ros.absolute.states import Carried, Hint, Tracking
from posefusion_ros.estimates import Reason
from posefusion_ros.geometry.pose import separation


def doubt_of(place: Hypothesis, policy: Policy) -> Reason | None:
    """Why it may not be the real thing."""
    if place.detached or place.contested:
        return Reason.INCONSISTENT
    return Reason.CALIBRATION if policy.doubts_lens(place.match) else None


def is_doubtful(place: Hypothesis, policy: Policy) -> bool:
    """The structure fits but what stands in it does not, as in a twin aisle."""
    return place.spots >= policy.spots_to_doubt and place.evidence < policy.promising_evidence / 2


def is_unrivalled(best: Hypothesis, found: Sequence[Hypothesis], policy: Policy) -> bool:
    def is_beaten(one: Hypothesis) -> bool:
        near = (np.array(separation(best.match.map_from_camera, one.match.map_from_camera)) < policy.harmless_difference).all()
        through_another_lens = (
            policy.doubts_lens(one.match) and not policy.doubts_lens(best.match) and one.evidence < best.evidence
        )
        return bool(
            near
            or through_another_lens
            or (best.evidence > policy.rival_margin * one.evidence and best.match.share > one.match.share)
        )

    return best.evidence >= policy.overwhelming_evidence or all(map(is_beaten, found))


def fits_hint(place: Hypothesis, hint: Hint, found: Sequence[Hypothesis], policy: Policy) -> bool:
    if place.detached or not policy.is_credible(place.match) or not hint.admits(place.match.map_from_camera):
        return False
    outdone = any(0.9 * one.match.share > place.match.share for one in found if not (one.contested or one.detached))
    return not outdone and (hint.breaks != 1 or place.contested or place.evidence >= policy.hinted_evidence)


def was_moved(place: Hypothesis, own: Match, hint: Hint, policy: Policy) -> bool:
    """A twin fits the same parts of the image, from a bay or an aisle away. Anything else is stock that has been moved."""
    pose = place.match.map_from_camera
    pushed_aside = not hint.admits(pose) and separation(pose, own.map_from_camera)[0] < policy.min_twin_distance
    return bool(pushed_aside or place.match.overlap(own) < policy.min_overlap)


def may_have_strayed(state: Tracking | Carried, place: Hypothesis, policy: Policy) -> bool:
    """A mover can lead the flow off unnoticed. A rack that was pushed aside gives a near position, with the same heading."""
    pose, last_fix = place.match.map_from_camera, state.last_fix if isinstance(state, Carried) else None
    metres, radians = separation(state.track.belief.map_from_camera, pose)
    if state.track.disputed:
        return not last_fix or last_fix.can_reach(pose)
    return bool(
        last_fix and last_fix.admits(pose) and (radians > carried_hint(state).reach[1] or metres > policy.min_twin_distance)
    )


def is_where_it_strayed_from(state: Carried, place: Hypothesis, found: Sequence[Hypothesis], policy: Policy) -> bool:
    near_last_fix = state.last_fix and fits_hint(place, state.last_fix, found, policy)
    return bool(near_last_fix and place.evidence >= policy.hinted_evidence and may_have_strayed(state, place, policy))
