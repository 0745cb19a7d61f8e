"""When the dear work is due: weighing a followed place's evidence, and searching the whole map."""

import numpy as np

from posefusion_ros.absolute.policy import Policy
from posefusion_ros.absolute.states import Candidate, Carried, Lost, State, Track, Tracking


def wants_evidence(state: State, track: Track, policy: Policy) -> bool:
    """A twin aisle tracks as well as the right one, so a mistake, or a jump that the flow missed, would otherwise last."""
    if not track.current or isinstance(state, Lost):
        return False
    if isinstance(state, Candidate):
        return bool(state.hint or state.recognized or state.evidence >= policy.promising_evidence / 3)
    return state.clocks.since_audit >= policy.audit_interval or track.match.share < 0.7 * state.track.match.share


def search_is_due(state: State, policy: Policy) -> bool:
    """A search costs thirty tracked frames. It waits while the flow carries the pose, and slows down while it fails."""
    clocks, interval = state.clocks, policy.search_interval
    if isinstance(state, Tracking | Carried):
        if np.isinf(clocks.since_audit):
            return clocks.since_search >= interval
        return clocks.since_sure > 2 * interval and clocks.since_search >= max(2 * interval, 0.3 * clocks.since_sure)
    if isinstance(state, Candidate) and state.track.current:
        if state.recognized:
            return clocks.since_search >= policy.probation + 2 * interval
        if state.evidence >= policy.promising_evidence / 2 and state.promising_from is None and clocks.searches:
            # It is probably right, so a search mostly serves to rule out its rivals once it looks good enough.
            return clocks.since_search >= (interval / 2 if state.evidence >= policy.promising_evidence else 4 * interval)
    return clocks.since_search >= min(max(interval, 0.05 * clocks.since_sure), 4 * interval)
