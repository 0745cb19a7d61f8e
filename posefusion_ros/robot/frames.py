"""From the camera's pose to the robot's. The optical rotation is part of the mounting, so it is never applied here."""

import math

import numpy as np

from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.pose import Array, Pose, from_step, invert

MAX_TILT = math.radians(20)
"""Steeper than any loading ramp."""
PLANAR_AXES = np.array([1, 1, 0, 0, 0, 1])


def flatten(pose: Pose) -> Pose:
    """The x, y and yaw of a pose."""
    return from_step(np.array([pose[0, 3], pose[1, 3], 0, 0, 0, math.atan2(pose[1, 0], pose[0, 0])]))


def base_pose(map_from_camera: Pose, base_from_camera: Pose, planar: bool) -> Pose:
    map_from_base = map_from_camera @ invert(base_from_camera)
    if not planar:
        return map_from_base
    # Flattening would hide a mounting that lacks the optical rotation, or has it twice, behind a plausible heading.
    if map_from_base[2, 2] < math.cos(MAX_TILT):
        raise PosefusionError(
            "by the camera's mounting the robot is not upright; set camera_frame_id to the optical frame "
            "(z forward, x right, y down), or set planar to false if the robot does tilt or the map's z is not up"
        )
    return flatten(map_from_base)


def base_covariance(covariance: Array, base_from_camera: Pose, planar: bool) -> Array:
    """A camera's covariance as the base's, each along its own axes: the camera's turning swings the base about it."""
    rotation, lever = base_from_camera[:3, :3], base_from_camera[:3, 3]
    adjoint = np.block([[rotation, np.cross(lever, rotation, axis=0)], [np.zeros((3, 3)), rotation]])
    if planar:
        adjoint *= PLANAR_AXES[:, None]
    return np.asarray(adjoint @ covariance @ adjoint.T)
