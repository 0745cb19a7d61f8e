"""What the nodes answered to each frame of a replay, and how soon."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from posefusion_ros.drives.reasons_file import counted
from posefusion_ros.estimates import Reason
from posefusion_ros.geometry.pose import Pose


@dataclass
class Lap:
    sent: dict[int, float] = field(default_factory=dict)
    """By stamp, seconds on a steady clock."""
    delays: dict[int, float] = field(default_factory=dict)
    fused: dict[int, Pose] = field(default_factory=dict)
    absolute: dict[int, Pose] = field(default_factory=dict)
    no_fix: dict[int, Reason] = field(default_factory=dict)
    changes: dict[int, Reason | None] = field(default_factory=dict)
    """Of fusion's reason, which it publishes only when that changes."""

    def reasons(self) -> dict[int, Reason]:
        """For each frame with no pose. One that no node accounts for was dropped, or its fix came too late."""
        reasons, current = {}, None
        for stamp in self.sent:
            current = self.changes.get(stamp, current)
            if stamp not in self.fused:
                withheld = stamp in self.absolute and current in (Reason.UNCERTAIN, Reason.INCONSISTENT, Reason.FROZEN)
                reasons[stamp] = current if withheld and current else self.no_fix.get(stamp, Reason.OVERLOADED)
        return reasons

    @property
    def frames_after_first_fix(self) -> int:
        first = min([*self.fused, *self.absolute], default=None)
        return 0 if first is None else sum(stamp >= first for stamp in self.sent)


class Recording:
    """Every lap repeats the stamps, so a pose belongs to the latest frame sent with its stamp. Other stamps are ignored."""

    def __init__(self) -> None:
        self.laps: list[Lap] = []

    def note_fused(self, stamp: int, pose: Pose, now: float) -> None:
        if lap := self._lap_of(stamp):
            lap.fused[stamp], lap.delays[stamp] = pose, now - lap.sent[stamp]

    def note_absolute(self, stamp: int, pose: Pose) -> None:
        if lap := self._lap_of(stamp):
            lap.absolute[stamp] = pose

    def note_no_fix(self, stamp: int, reason: Reason) -> None:
        if lap := self._lap_of(stamp):
            lap.no_fix[stamp] = reason

    def note_change(self, stamp: int, reason: Reason | None) -> None:
        if lap := self._lap_of(stamp):
            lap.changes[stamp] = reason

    def figures(self) -> dict[str, Any]:
        sent = [time for lap in self.laps for time in lap.sent.values()]
        answered = np.array([(lap.sent[stamp], delay) for lap in self.laps for stamp, delay in lap.delays.items()]).reshape(-1, 2)
        after_fix = sum(lap.frames_after_first_fix for lap in self.laps)
        start, seconds = (sent[0], sent[-1] - sent[0]) if sent else (0.0, 0.0)
        # A few seconds left over join the last minute, since their own percentiles would be noise.
        count = max(round(seconds / 60), 1)
        minutes = ((answered[:, 0] - start) // 60).clip(max=count - 1)
        return {
            "frames": len(sent),
            "laps": len(self.laps),
            "seconds": seconds,
            "poses": len(answered),
            "share_with_pose_after_first_fix": len(answered) / after_fix if after_fix else None,
            "reasons": dict(sum((Counter(counted(lap.reasons())) for lap in self.laps), Counter[str]()).most_common()),
            **_delay_figures(answered[:, 1]),
            "minutes": [_delay_figures(answered[minutes == minute, 1]) for minute in range(count)],
            "first_frame_at": start,
            "first_pose_at": float(answered.sum(axis=1).min()) if len(answered) else None,
        }

    def _lap_of(self, stamp: int) -> Lap | None:
        return next((lap for lap in self.laps[:-3:-1] if stamp in lap.sent), None)


def laps_folder(out: Path) -> Path:
    """Where a looped replay keeps one trajectory for each lap."""
    return out.with_name(f"{out.name}.laps")


def _delay_figures(delays: Any) -> dict[str, float | None]:
    median, p99 = (1e3 * np.percentile(delays, [50, 99])).tolist() if len(delays) else (None, None)
    return {"delay_median_ms": median, "delay_p99_ms": p99}
