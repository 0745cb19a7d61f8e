"""Where a lost camera probably is: near its last pose, or where the user says."""

from posefusion_ros.absolute.recognition import MIN_EVIDENCE, Hint
from posefusion_ros.geometry.pose import Pose

LAST_POSE_SECONDS, USER_HINT_SECONDS = 3.0, 10.0
"""For which each counts."""


class Hints:
    def __init__(self, from_user: Pose | None = None) -> None:
        self.last_pose: Pose | None = None
        self._from_user = None if from_user is None else Hint(from_user, 1.0, 0.5)
        self._age = self._since_pose = 0.0
        self._breaks = 0

    def tick(self, elapsed: float, flow_broke: bool) -> None:
        self._age += elapsed
        self._since_pose += elapsed
        self._breaks += flow_broke

    def note_pose(self, map_from_camera: Pose) -> None:
        self.last_pose, self._since_pose, self._breaks = map_from_camera, 0.0, 0

    def drop_users(self) -> None:
        self._from_user = None

    def best(self) -> Hint | None:
        if self.last_pose is not None and self._since_pose < LAST_POSE_SECONDS:
            # An occlusion breaks the flow more than once, or not at all. A single break may be a jump into a twin aisle.
            min_evidence = 0.7 * MIN_EVIDENCE if self._breaks == 1 else 0
            return Hint(self.last_pose, 0.2 + 0.6 * self._since_pose, 0.2 + 1.5 * self._since_pose, min_evidence)
        return self._from_user if self._age < USER_HINT_SECONDS else None
