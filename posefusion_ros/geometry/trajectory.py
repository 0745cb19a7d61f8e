"""Poses over time."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from posefusion_ros.geometry.pose import Array, Pose, make_pose

MAX_GAP_NS = 1_000_000_000
PAIRING_NS = 2_000_000


@dataclass(frozen=True)
class Trajectory:
    stamps: Array
    """Integer nanoseconds, strictly rising."""
    poses: Pose

    @classmethod
    def of(cls, stamped_poses: Iterable[tuple[int, Pose]]) -> "Trajectory":
        """From pairs in any order; of a repeated stamp the last pose counts."""
        by_stamp = dict(stamped_poses)
        stamps = sorted(by_stamp)
        return cls(np.array(stamps, np.int64), np.array([by_stamp[stamp] for stamp in stamps]).reshape(-1, 4, 4))

    def __len__(self) -> int:
        return len(self.stamps)

    def at(self, stamps: Array, max_gap: int = MAX_GAP_NS) -> tuple[Pose, Array]:
        """Interpolated poses, and which of them are known: not outside the trajectory or in a gap of it."""
        if not len(self) or not len(stamps):
            return np.tile(np.eye(4), (len(stamps), 1, 1)), np.zeros(len(stamps), bool)
        after = np.searchsorted(self.stamps, stamps).clip(max=len(self) - 1)
        before = (after - 1).clip(min=0)
        span = self.stamps[after] - self.stamps[before]
        share = ((stamps - self.stamps[before]) / np.maximum(span, 1)).clip(0, 1)[:, None]
        start, end = (Rotation.from_matrix(self.poses[index, :3, :3]) for index in (before, after))
        rotations = start * Rotation.from_rotvec((start.inv() * end).as_rotvec() * share)
        positions = (1 - share) * self.poses[before, :3, 3] + share * self.poses[after, :3, 3]
        between = (self.stamps[before] <= stamps) & (stamps <= self.stamps[after]) & (span <= max_gap)
        # Text files round their stamps, so a sample this close counts as the same instant.
        on_sample = np.minimum(abs(stamps - self.stamps[before]), abs(stamps - self.stamps[after])) <= 100_000
        return make_pose(rotations.as_matrix(), positions), between | on_sample

    def pair(self, stamps: Array) -> tuple[Array, Array]:
        """Which frames have a pose at their own stamp, and the index of each such pose."""
        if not len(self):
            return np.zeros(len(stamps), bool), np.zeros(0, int)
        after = np.searchsorted(self.stamps, stamps).clip(max=len(self) - 1)
        before = (after - 1).clip(min=0)
        nearest = np.where(abs(self.stamps[before] - stamps) <= abs(self.stamps[after] - stamps), before, after)
        posed = abs(self.stamps[nearest] - stamps) < PAIRING_NS
        return posed, nearest[posed]
