"""Trajectories in the formats of other tools."""

import csv
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from rosbags.rosbag2 import Writer

from posefusion_ros.drives.bags.writing import BAG_VERSION, TYPES, pose_stamped
from posefusion_ros.drives.tables.poses import COLUMNS
from posefusion_ros.drives.tables.text import format_stamp
from posefusion_ros.drives.trajectory_file import formatted_rows
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.trajectory import Trajectory

POSE_STAMPED = "geometry_msgs/msg/PoseStamped"


def write_csv(path: Path, trajectory: Trajectory, images: Mapping[int, str] | None = None) -> None:
    """With `images`, each row ends with the name of the image at its stamp."""
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(COLUMNS.split() + ["image"] * bool(images))
        for stamp, row in zip(trajectory.stamps.tolist(), formatted_rows(trajectory), strict=True):
            writer.writerow(row.split() + ([_as_text(images.get(stamp, ""))] if images else []))


def _as_text(name: str) -> str:
    """A spreadsheet would run a name that starts with = or @ as a formula. With ./ before it, it is the same file."""
    return f"./{name}" if name and not name[0].isalnum() else name


def write_kitti(path: Path, times_path: Path, trajectory: Trajectory) -> None:
    """KITTI's lines have no times, and frames without a pose have no line, so the times go into a second file."""
    np.savetxt(path, trajectory.poses[:, :3].reshape(-1, 12), "%.12e")
    times_path.write_text("".join(f"{format_stamp(stamp)}\n" for stamp in trajectory.stamps.tolist()), encoding="utf-8")


def write_pose_bag(path: Path, trajectory: Trajectory, topic: str, frame: str) -> None:
    """In SQLite, which every release of ROS 2 plays without a plugin."""
    if len(trajectory) and not 0 <= trajectory.stamps[0] <= trajectory.stamps[-1] < 2**31 * 10**9:
        raise PosefusionError("a ROS stamp holds 0 to 2147483647 s, and these times are outside that; check their unit")
    with Writer(path, version=BAG_VERSION) as bag:
        connection = bag.add_connection(topic, POSE_STAMPED, typestore=TYPES)
        for stamp, pose in zip(trajectory.stamps.tolist(), trajectory.poses, strict=True):
            bag.write(connection, stamp, TYPES.serialize_cdr(pose_stamped(stamp, pose, frame), POSE_STAMPED))
