"""How the map localizer's state changes. These are pure functions of what a frame has shown, and need no image."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from posefusion_ros.absolute.hints import NEAR_LAST_POSE, carried_hint, hint_of, last_pose
from posefusion_ros.absolute.integrity import covariance_of, objection
from posefusion_ros.absolute.policy import Policy
from posefusion_ros.absolute.recognition import Hypothesis
from posefusion_ros.absolute.rivals import (
    doubt_of,
    fits_hint,
    is_doubtful,
    is_unrivalled,
    is_where_it_strayed_from,
    may_have_strayed,
    was_moved,
)
from posefusion_ros.absolute.states import Candidate, Carried, Change, Clocks, Hint, Lost, State, Track, Tracking
from posefusion_ros.estimates import Reason
from posefusion_ros.geometry.pose import Array, Pose, deviations, invert, to_step
from posefusion_ros.geometry.resection import Belief
from posefusion_ros.vision.flow import MAX_INTERVAL

Outcome = tuple[State, Change | None]
ViewChange = Callable[[Pose, Pose], Array]


def after_time(state: State, seconds: float, flow_broke: bool, policy: Policy) -> Outcome:
    """`seconds` is infinite at the start, and after time has jumped back."""
    state = replace(state, clocks=state.clocks.after(seconds))
    if isinstance(state, Tracking | Carried):
        if flow_broke:
            clocks = replace(state.clocks, since_search=np.inf)
            candidate = Candidate(state.track, last_pose(state, policy, breaking=True), clocks, interrupted=state.track.current)
            return _aged(candidate, seconds, flow_broke, policy)[0], Change.FLOW_BROKE
        if isinstance(state, Tracking):
            return state, None
        last_fix = state.last_fix and state.last_fix.after(seconds, flow_broke)
        if state.track.disputed and state.track.unmatched > policy.max_disputed:
            return Lost(last_fix, state.clocks), Change.LED_ASTRAY
        if deviations(state.track.belief.covariance)[0] > policy.max_carried_deviation:
            return Lost(last_fix, replace(state.clocks, since_search=np.inf)), Change.LED_ASTRAY
        if state.track.unmatched > policy.max_carried:
            return Lost(last_pose(state, policy), state.clocks), Change.CARRIED_TOO_LONG
        return replace(state, last_fix=last_fix), None
    return _aged(state, seconds, flow_broke, policy)


def _aged(state: Lost | Candidate, seconds: float, flow_broke: bool, policy: Policy) -> Outcome:
    hint = state.hint and state.hint.after(seconds, flow_broke)
    if isinstance(state, Lost):
        return replace(state, hint=hint), None
    if state.track.unmatched + seconds * flow_broke > policy.max_candidate_gap:
        return Lost(hint, state.clocks), Change.VANISHED
    if flow_broke:  # It may now be a twin of the place that was recognized.
        state = replace(state, recognized=False, promising_from=None)
    return replace(state, hint=hint), None


def after_tracking(
    state: State, track: Track, weighed: Hypothesis | None, seconds: float, view_change: ViewChange, policy: Policy
) -> Outcome:
    """`weighed` is the track's match with its evidence, if `wants_evidence`."""
    assert not isinstance(state, Lost)
    if isinstance(state, Candidate):
        return _on_trial(replace(state, track=track), weighed, seconds, view_change, policy)
    clocks = state.clocks
    if track.current and policy.doubts_lens(track.current) and isinstance(state, Carried) and state.doubt is Reason.CALIBRATION:
        # One frame may mislead. After two, the lens has changed or the place is a picture, and the search must tell which.
        return Lost(None, replace(clocks, since_decoy=0.0), Reason.CALIBRATION), Change.LENS_CHANGED
    if track.current and track.current.share >= policy.min_share:
        clocks = replace(clocks, since_sure=0.0, searches=0)
    if weighed:
        clocks = replace(clocks, since_audit=np.inf if is_doubtful(weighed, policy) else 0.0)
    return _checked(state, track, clocks, policy)


def after_search(state: State, found: Sequence[Hypothesis], policy: Policy) -> Outcome:
    """`found` is best first."""
    clocks = replace(state.clocks, since_search=0.0, since_audit=0.0, searches=state.clocks.searches + 1)
    if any(doubt_of(one, policy) for one in found if one.evidence >= policy.sure_evidence):
        clocks = replace(clocks, since_decoy=0.0)
    if sum(one.contested for one in found) > 1 and found[0].contested and found[0].evidence >= policy.promising_evidence:
        clocks = replace(clocks, since_decoy=0.0, since_contest=0.0)
    state, hint = replace(state, clocks=clocks), hint_of(state)
    # Where two places fit, the motion decides.
    found = [one for one in found if not hint or hint.can_reach(one.match.map_from_camera)]
    hinted = next((one for one in found if hint and fits_hint(one, hint, found, policy)), None)
    best = next((one for one in found if not one.detached), None)
    unrivalled = bool(best and not best.contested and best.is_distinctive(policy) and is_unrivalled(best, found, policy))
    sure = best if best and unrivalled and best.evidence >= policy.sure_evidence else None
    if isinstance(state, Carried) and not (hinted or state.track.current):
        hinted = next((one for one in found if is_where_it_strayed_from(state, one, found, policy)), None)
    if isinstance(state, Tracking | Carried):
        return _challenged(state, best, sure, hinted, policy)
    if not (chosen := sure or hinted or best):
        return replace(state, doubt=Reason.INCONSISTENT) if found else state, None
    candidate = _candidate(state, chosen, policy, expected=chosen is hinted)
    if chosen is best and unrivalled and best.evidence >= policy.promising_evidence and candidate.promising_from is None:
        candidate = replace(candidate, promising_from=best.match.map_from_camera)
    candidate = replace(candidate, recognized=bool(sure or hinted))
    return _promoted(candidate, policy) or (candidate, None if _is_followed(state, chosen) else Change.FOUND)


def _challenged(
    state: Tracking | Carried, best: Hypothesis | None, sure: Hypothesis | None, hinted: Hypothesis | None, policy: Policy
) -> Outcome:
    """A robot does not jump while the flow is unbroken, unless a twin has fooled the flow or a mover has led it astray."""
    hint, own = carried_hint(state), state.track.current
    if own and own.share >= policy.chance_share:
        best, hinted = (None if one and was_moved(one, own, hint, policy) else one for one in (best, hinted))
    elsewhere = best and best is not hinted and not hint.admits(best.match.map_from_camera) and not policy.doubts_lens(best.match)
    # A place that fits much better ends the trust in this one, even before it has earned its own.
    fits_better = best and own and best.match.share > 1.5 * own.share and best.evidence >= policy.hinted_evidence
    if best and elsewhere and not best.contested and (fits_better or (sure and (own or may_have_strayed(state, sure, policy)))):
        candidate = Candidate(_track_of(best, state), None, state.clocks, Reason.RETRACTED, best.evidence, recognized=bool(sure))
        return replace(candidate, probation=policy.probation, first_share=best.match.share), Change.OVERRULED
    if not hinted or _is_followed(state, hinted):
        return state, None
    if policy.doubts_lens(hinted.match):
        return replace(_candidate(Lost(hint, state.clocks), hinted, policy), recognized=True), Change.OVERRULED
    return _checked(state, _track_of(hinted, state), replace(state.clocks, since_sure=0.0), policy)


def _checked(state: Tracking | Carried, track: Track, clocks: Clocks, policy: Policy) -> Outcome:
    was_tracking = isinstance(state, Tracking)
    earlier = None if was_tracking else state.track.current
    unmatched = Reason.BLOCKED if track.disputed else Reason.UNMAPPED
    if doubt := objection(track.current, policy, earlier) if track.current else unmatched:
        last_fix = state.last_fix if isinstance(state, Carried) else last_pose(state, policy)
        return Carried(track, clocks, doubt, last_fix), Change.FAILED_CHECK if was_tracking else None
    return Tracking(track, clocks), None if was_tracking else Change.REGAINED


def _on_trial(state: Candidate, weighed: Hypothesis | None, seconds: float, view_change: ViewChange, policy: Policy) -> Outcome:
    if not weighed:
        return state, None
    match, first, hint = weighed.match, state.promising_from, state.hint
    if state.interrupted and hint:
        # The place that was tracked is still followed, so the hint goes along with it.
        hint = replace(hint, map_from_camera=match.map_from_camera)
    elif policy.doubts_lens(match):
        # The next search estimates the lens anew.
        clocks = replace(state.clocks, since_decoy=0.0) if state.evidence >= policy.promising_evidence else state.clocks
        return Lost(hint, clocks, Reason.CALIBRATION), Change.VANISHED
    elif weighed.detached:
        return replace(state, recognized=False, evidence=0.0, doubt=Reason.INCONSISTENT), None
    evidence = weighed.evidence
    if state.probation > 0 and match.share < state.first_share / 2:
        # A picture fades like this, as the camera comes nearer and it outgrows the lens that it fitted.
        return Lost(hint, state.clocks, Reason.INCONSISTENT), Change.FADED
    moved = first is not None and view_change(first, match.map_from_camera) > policy.second_look
    recognized = (
        state.recognized
        or (first is not None and evidence >= (policy.promising_evidence if moved else policy.sure_evidence))
        or bool(hint and hint.admits(match.map_from_camera) and evidence >= policy.hinted_evidence)
        or bool(state.interrupted and match.retention(state.interrupted) >= policy.min_retention)
    )
    # A picture explains only its own part of the view. Where one may be about, only the whole view counts.
    suspect = state.doubt is Reason.CALIBRATION or state.clocks.since_decoy < policy.wariness
    counts = state.clocks.since_contest > policy.contest_lasts and (not suspect or weighed.unexplained <= policy.max_unexplained)
    counts = counts and policy.is_credible(match)
    state = replace(state, hint=hint, evidence=evidence, recognized=recognized, probation=state.probation - seconds * counts)
    return _promoted(state, policy) or (state, None)


def _candidate(state: Lost | Candidate, chosen: Hypothesis, policy: Policy, expected: bool = False) -> Candidate:
    marginal = chosen.unexplained > policy.max_unexplained and chosen.match.share < policy.clear_share
    # An old hint has grown wide enough to admit a decoy.
    just_left = state.hint and state.hint.age < policy.just_left
    wary = (marginal and not expected) or (state.clocks.since_decoy < policy.wariness and not (expected and just_left))
    if isinstance(state, Candidate) and _is_followed(state, chosen):
        if chosen.contested and not expected:
            return replace(state, evidence=chosen.evidence, probation=policy.probation, doubt=Reason.INCONSISTENT)
        # A probation for a poor first view ends with a good one.
        cleared = state.doubt is Reason.AMBIGUOUS and not wary
        return replace(state, evidence=chosen.evidence, probation=0.0 if cleared else state.probation)
    probation = policy.probation if wary or policy.doubts_lens(chosen.match) else 0.0
    doubt = doubt_of(chosen, policy) or Reason.AMBIGUOUS
    return Candidate(
        _track_of(chosen, state),
        state.hint,
        state.clocks,
        doubt,
        chosen.evidence,
        probation=probation,
        first_share=chosen.match.share,
    )


def _promoted(state: Candidate, policy: Policy) -> Outcome | None:
    if not state.recognized or state.probation > 0:
        return None
    clocks = replace(state.clocks, since_sure=0.0, since_audit=0.0, searches=0)
    return _checked(Tracking(state.track, clocks), state.track, clocks, policy)[0], Change.CONFIRMED


def _is_followed(state: State, place: Hypothesis) -> bool:
    return not isinstance(state, Lost) and place.match is state.track.current


def _track_of(place: Hypothesis, state: State) -> Track:
    """A place that was lost a moment ago and found again shows the camera's velocity, which a mover may hide from the flow."""
    pose, velocity = place.match.map_from_camera, None
    if not isinstance(state, Lost) and 0 < (seconds := state.track.unmatched) < MAX_INTERVAL:
        before = state.track.match.map_from_camera
        if Hint(before, *NEAR_LAST_POSE, np.inf, seconds).admits(pose):
            velocity = to_step(invert(before) @ pose) / seconds
    return Track(Belief(pose, covariance_of(place.match)), velocity, place.match)
