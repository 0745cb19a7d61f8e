"""Another system's poses, standing in for an absolute estimator."""

import numpy as np

from posefusion_ros.drives.drive import Drive
from posefusion_ros.errors import PosefusionError
from posefusion_ros.estimates import Fix
from posefusion_ros.geometry.trajectory import Trajectory


def fixes_by_frame(poses: Trajectory, drive: Drive) -> dict[int, Fix]:
    stamps = drive.stamps()
    posed, indices = poses.pair(stamps)
    if not np.any(posed):
        raise PosefusionError(
            f"none of the {len(poses)} absolute poses has the stamp of an image of {drive.path}; use its stamps"
        )
    return {stamp: Fix(stamp, pose) for stamp, pose in zip(stamps[posed].tolist(), poses.poses[indices], strict=True)}
