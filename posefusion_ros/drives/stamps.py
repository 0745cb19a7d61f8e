"""Tells a stray stamp from a clock that has jumped back."""

from posefusion_ros.errors import PosefusionError
from posefusion_ros.estimates import SECOND

JUMP_EVIDENCE = 3
TIME_JUMP = SECOND
"""A stamp further back than this begins a new run, as when a bag loops. A nearer one is only out of order."""


def is_stale(stamp: int, newest: int) -> bool:
    """Whether a stamp is repeated or out of order."""
    return newest - TIME_JUMP <= stamp <= newest


class StampGate:
    """Lets one stream's stamps through while they rise. A few old ones that rise among themselves are a looping bag."""

    def __init__(self) -> None:
        self._newest = 0
        self._strays: list[int] = []

    def admit(self, stamp: int) -> bool:
        """Whether time has jumped back to this stamp. Raises for a stamp whose message must be dropped."""
        if stamp <= 0:
            raise PosefusionError("a stamp is zero; have the publisher fill in header.stamp")
        if stamp == self._newest:
            raise PosefusionError("a stamp is repeated; check for a second publisher")
        jumped = stamp < self._newest
        if jumped:
            self._strays = [*self._strays, stamp] if self._strays and stamp > self._strays[-1] else [stamp]
            if len(self._strays) < JUMP_EVIDENCE:
                raise PosefusionError("a stamp is older than the one before it; check the publisher's clock")
        self._newest, self._strays = stamp, []
        return jumped
