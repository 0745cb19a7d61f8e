"""TUM trajectories: one `timestamp tx ty tz qx qy qz qw` line for each pose."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from posefusion_ros.drives.tables.poses import COLUMNS, PoseTable
from posefusion_ros.drives.tables.text import format_stamp
from posefusion_ros.geometry.pose import to_quaternion
from posefusion_ros.geometry.trajectory import Trajectory


def read_trajectory(path: Path, skip_dropouts: bool = False) -> Trajectory:
    """With `skip_dropouts`, rows of NaN or zeros, which trackers write when they lose sight, are left out instead of refused."""
    return PoseTable(path).trajectory(skip_dropouts=skip_dropouts)


def write_trajectory(path: Path, trajectory: Trajectory) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.write(f"# {COLUMNS}\n")
        file.writelines(f"{row}\n" for row in formatted_rows(trajectory))


def formatted_rows(trajectory: Trajectory) -> Iterator[str]:
    if not len(trajectory):
        return
    rows = np.hstack([trajectory.poses[:, :3, 3], to_quaternion(trajectory.poses)])
    row_format = "%s" + " %.6f" * 3 + " %.9f" * 4
    for stamp, row in zip(trajectory.stamps.tolist(), rows.tolist(), strict=True):
        yield row_format % (format_stamp(stamp), *row)
