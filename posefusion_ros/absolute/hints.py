"""Where each state expects the camera to be."""

import numpy as np

from posefusion_ros.absolute.policy import Policy
from posefusion_ros.absolute.states import Candidate, Carried, Hint, Lost, State, Tracking
from posefusion_ros.geometry.pose import Pose

NEAR_LAST_POSE = (0.2, 0.2), (0.6, 1.5)
"""The reach and its growth."""


def suggested(map_from_camera: Pose, policy: Policy) -> Lost:
    return Lost(Hint(map_from_camera, (1.0, 0.5), (0, 0), policy.user_hint_lasts))


def hint_of(state: State) -> Hint | None:
    return state.hint if isinstance(state, Lost | Candidate) else carried_hint(state)


def last_pose(state: Tracking | Carried, policy: Policy, breaking: bool = False) -> Hint:
    pose, velocity = state.track.belief.map_from_camera, state.track.velocity
    max_speed = np.inf if velocity is None else float(np.linalg.norm(velocity[:3])) + policy.max_speed_gain
    return Hint(pose, *NEAR_LAST_POSE, policy.last_pose_lasts, breaking=breaking, max_speed=max_speed)


def carried_hint(state: Tracking | Carried) -> Hint:
    return Hint(state.track.belief.map_from_camera, (0.2, 0.1), (0.2, 0.05), np.inf, state.track.unmatched)
