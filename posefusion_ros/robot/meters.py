"""Rates, delays, drops and refusals, as figures for diagnostics."""

from collections import deque
from statistics import median

FIGURE_WINDOW = 2.0


class Meter:
    """One stream over the last two seconds of a steady clock. Totals count from the start."""

    def __init__(self) -> None:
        self._events: deque[tuple[float, dict[str, float]]] = deque()
        self._gaps: deque[int] = deque(maxlen=15)
        self._stamp = 0
        self._refusal = 0.0, ""
        self.missed = 0
        """Frames that never came, judged from the gaps between stamps."""
        self.refused = 0

    def note(self, now: float, **figures: float) -> None:
        self._events.append((now, figures))
        self._forget(now)

    def note_stamp(self, stamp: int) -> None:
        if self._stamp and stamp > self._stamp:
            self._gaps.append(stamp - self._stamp)
            # The lower quartile is still the camera's period when most frames are lost.
            period = sorted(self._gaps)[len(self._gaps) // 4]
            self.missed += max(round(self._gaps[-1] / period) - 1, 0)
        self._stamp = stamp

    def refuse(self, now: float, reason: str) -> None:
        self.refused += 1
        self._refusal = now, reason

    def recent_refusal(self, now: float) -> str:
        when, reason = self._refusal
        return reason if now - when < FIGURE_WINDOW else ""

    def rate(self, now: float) -> float:
        self._forget(now)
        return len(self._events) / FIGURE_WINDOW

    def medians(self, now: float) -> dict[str, float]:
        self._forget(now)
        names = {name: None for _, figures in self._events for name in figures}
        return {name: median(figures[name] for _, figures in self._events if name in figures) for name in names}

    def _forget(self, now: float) -> None:
        while self._events and self._events[0][0] <= now - FIGURE_WINDOW:
            self._events.popleft()
