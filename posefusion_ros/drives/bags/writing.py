"""ROS messages to write into bags, made without ROS."""

from typing import Any, Final

from posefusion_ros.drives.bags.reader import TYPES
from posefusion_ros.geometry.pose import Pose, to_quaternion

BAG_VERSION: Final = 8
"""Humble can't parse the QoS of version 9; later releases still read version 8."""


def make(kind: str, *fields: Any) -> Any:
    return TYPES.types[kind.replace("/", "/msg/")](*fields)


def header(stamp: int, frame: str) -> Any:
    return make("std_msgs/Header", make("builtin_interfaces/Time", *divmod(stamp, 10**9)), frame)


def rotation_message(pose: Pose) -> Any:
    return make("geometry_msgs/Quaternion", *to_quaternion(pose))


def pose_message(pose: Pose) -> Any:
    return make("geometry_msgs/Pose", make("geometry_msgs/Point", *pose[:3, 3]), rotation_message(pose))


def pose_stamped(stamp: int, pose: Pose, frame: str = "map") -> Any:
    return make("geometry_msgs/PoseStamped", header(stamp, frame), pose_message(pose))
