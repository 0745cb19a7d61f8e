"""Gathers the inputs of each frame, which arrive in any order, late or never."""

from dataclasses import dataclass, field
from typing import Any

from posefusion_ros.estimates import Fix, Motion, Reason
from posefusion_ros.fusion.inputs import Inputs

REMEMBERED_FRAMES = 256


@dataclass
class _Answer:
    """What one source has said of one frame."""

    estimate: Any = None
    final: bool = False
    handed_on: bool = False

    @property
    def awaits_covariance(self) -> bool:
        return self.estimate is not None and not self.final


@dataclass
class _Slot:
    due: float
    reason: Reason | None = None
    answers: dict[type, _Answer] = field(default_factory=lambda: {Fix: _Answer(), Motion: _Answer()})


class Pairing:
    """An estimate may come twice, bare and from its covariance topic. Each is handed on once.

    A frame is ready when both sources have answered, its deadline has passed or a later frame is ready.
    What comes for it after that is handed on by itself. Times are seconds on any steady clock.
    """

    def __init__(self, deadline: float) -> None:
        self._deadline = deadline
        self._slots: dict[int, _Slot] = {}
        self._waiting: set[int] = set()
        self._newest_ready = -1
        self._sends_covariance: dict[type, bool] = {Fix: True, Motion: True}

    def add(self, estimate: Fix | Motion, now: float, bare: bool) -> None:
        source, slot = type(estimate), self._slot(estimate.stamp, now)
        answer = slot.answers[source]
        self._sends_covariance[source] |= not bare
        if answer.handed_on or (bare and answer.estimate is not None):
            return
        answer.estimate, answer.final = estimate, not (bare and self._sends_covariance[source])
        if answer.awaits_covariance:
            slot.due = now + self._deadline
        self._waiting.add(estimate.stamp)

    def add_no_fix(self, stamp: int, now: float, reason: Reason = Reason.UNMAPPED) -> None:
        slot = self._slot(stamp, now)
        slot.reason, slot.answers[Fix].final = reason, True
        # A frozen image has no flow to wait for.
        slot.answers[Motion].final |= reason is Reason.FROZEN
        self._waiting.add(stamp)

    def next_deadline(self) -> float | None:
        return min((self._slots[stamp].due for stamp in self._waiting), default=None)

    def take_ready(self, now: float) -> list[Inputs]:
        """In the order of their stamps."""
        ready = []
        for stamp in sorted(self._waiting, reverse=True):
            slot = self._slots[stamp]
            answers = slot.answers.values()
            overtaken = stamp <= self._newest_ready and not any(answer.awaits_covariance for answer in answers)
            if overtaken or now >= slot.due or all(answer.final for answer in answers):
                self._newest_ready = max(self._newest_ready, stamp)
                self._waiting.remove(stamp)
                ready.append(Inputs(stamp, self._hand_on(slot, Fix), self._hand_on(slot, Motion), reason=slot.reason))
        return ready[::-1]

    def _slot(self, stamp: int, now: float) -> _Slot:
        if stamp not in self._slots:
            if len(self._slots) >= REMEMBERED_FRAMES:
                oldest = next(iter(self._slots))
                del self._slots[oldest]
                self._waiting.discard(oldest)
            self._slots[stamp] = _Slot(now + self._deadline)
        return self._slots[stamp]

    def _hand_on(self, slot: _Slot, source: type) -> Any:
        answer = slot.answers[source]
        if answer.estimate is None or answer.handed_on:
            return None
        if answer.awaits_covariance:
            self._sends_covariance[source] = False
        answer.handed_on = answer.final = True
        return answer.estimate
