"""What the user says about reference poses that are not as the package has them."""

from pathlib import Path

import numpy as np

from posefusion_ros.drives.tables.poses import PoseTable
from posefusion_ros.geometry.pose import BODY_FROM_OPTICAL, invert
from posefusion_ros.geometry.trajectory import Trajectory
from posefusion_ros.settings.drives import DriveOptions

AXES_FROM_OPTICAL = {"auto": np.eye(4), "optical": np.eye(4), "body": BODY_FROM_OPTICAL, "opengl": np.diag([1.0, -1, -1, 1])}


def read_camera_poses(path: Path, options: DriveOptions) -> Trajectory:
    """A table with times. `camera_axes` applies unless `pose_frame` says that the poses are not the camera's."""
    poses = directed(PoseTable(path, options.quaternion_order).trajectory(skip_dropouts=True), options)
    return poses if options.pose_frame else Trajectory(poses.stamps, poses.poses @ AXES_FROM_OPTICAL[options.camera_axes])


def directed(poses: Trajectory, options: DriveOptions) -> Trajectory:
    return Trajectory(poses.stamps, invert(poses.poses)) if options.pose_direction == "camera_from_map" else poses


def on_image_clock(poses: Trajectory, options: DriveOptions) -> Trajectory:
    return Trajectory(poses.stamps + round(options.clock_offset * 1e9), poses.poses)
