"""When the whole map is searched. A search costs thirty tracked frames."""

import numpy as np

from posefusion_ros.absolute.recognition import MIN_EVIDENCE, Hypothesis

AUDIT_SECONDS = 2.0


class SearchSchedule:
    """Its times are sums of intervals, as stamps can jump back."""

    def __init__(self, interval: float) -> None:
        self._interval = interval
        self._since_sure = self._since_audit = 0.0
        self._since_search = np.inf
        self.failures = 0
        """Searches since the pose was last tracked well."""

    def tick(self, elapsed: float, after_gap: bool) -> None:
        self._since_sure += elapsed
        self._since_audit += elapsed
        self._since_search += np.inf if after_gap else elapsed

    def note_tracked(self) -> None:
        self._since_sure, self.failures = 0.0, 0

    def note_search(self, confirmed: bool) -> None:
        self._since_search, self.failures = 0.0, self.failures + 1
        if confirmed:
            self._since_sure = 0.0

    def take_audit(self) -> bool:
        """True once in a while."""
        if due := self._since_audit >= AUDIT_SECONDS:
            self._since_audit = 0.0
        return due

    def search_is_due(self, carried: bool, on_trial: Hypothesis | None) -> bool:
        """It waits while the flow carries the pose, and slows down while it fails."""
        interval = self._interval
        if carried:
            return self._since_sure > 2 * interval and self._since_search >= max(2 * interval, 0.3 * self._since_sure)
        if on_trial and on_trial.evidence >= MIN_EVIDENCE / 2 and on_trial.promising_from is None:
            # It is probably right, so a search mostly serves to rule out its rivals once it looks good enough.
            return self._since_search >= (interval / 2 if on_trial.evidence >= MIN_EVIDENCE else 4 * interval)
        return self._since_search >= min(max(interval, 0.05 * self._since_sure), 4 * interval)
