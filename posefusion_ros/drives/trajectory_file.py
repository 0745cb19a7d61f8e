"""TUM trajectories: one `timestamp tx ty tz qx qy qz qw` line for each pose."""

import logging
import re
from pathlib import Path

import numpy as np

from posefusion_ros.drives.pose_rows import are_poses, trajectory_of
from posefusion_ros.drives.text_table import Table, format_stamp, read_table
from posefusion_ros.geometry.pose import to_quaternion
from posefusion_ros.geometry.trajectory import Trajectory

COLUMNS = "timestamp tx ty tz qx qy qz qw"
log = logging.getLogger(__name__)


def read_trajectory(path: Path, skip_dropouts: bool = False) -> Trajectory:
    """With `skip_dropouts`, rows of NaN or zeros, which trackers write when they lose sight, are left out instead of refused."""
    table = read_table(path)
    for line, cells in table.rows.items():
        if len(cells) != 8:
            raise table.error(line, f"{len(cells)} columns; a TUM trajectory has 8: {COLUMNS}")
    time_column, *pose_columns = _column_order(table)
    lines = table.lines_by_stamp(time_column)
    rows = np.empty((len(lines), 7))
    for index, line in enumerate(lines.values()):
        try:
            rows[index] = [float(table.rows[line][column].replace(",", ".")) for column in pose_columns]
        except ValueError as error:
            raise table.error(line, f"{error}; give plain numbers: {COLUMNS}") from None
    dropouts = np.isnan(rows).any(axis=1) | ~rows[:, 3:].any(axis=1)
    refused = ~are_poses(rows) & ~(dropouts & skip_dropouts)
    if refused.any():
        line = list(lines.values())[refused.argmax()]
        raise table.error(line, f"not a finite position and a unit quaternion; the columns must be {COLUMNS}")
    if dropouts.any():
        log.warning("%s: left out %d rows that hold no pose", path, dropouts.sum())
    return trajectory_of(np.array(list(lines), np.int64), rows)


def _column_order(table: Table) -> list[int]:
    """Where each of COLUMNS is. A header that names them all is believed, since many tools put w first."""
    for heading in reversed(table.headings):
        names = [_standard_name(cell) for cell in heading]
        if sorted(names) == sorted(COLUMNS.split()):
            return [names.index(name) for name in COLUMNS.split()]
    return list(range(8))


def _standard_name(cell: str) -> str:
    if not cell.endswith(("x", "y", "z", "w")):
        return "timestamp"
    return ("q" if re.search("q|rot|ori|^r|w$", cell) else "t") + cell[-1]


def write_trajectory(path: Path, trajectory: Trajectory) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.write(f"# {COLUMNS}\n")
        if not len(trajectory):
            return
        rows = np.hstack([trajectory.poses[:, :3, 3], to_quaternion(trajectory.poses)])
        row_format = "%s" + " %.6f" * 3 + " %.9f" * 4 + "\n"
        for stamp, row in zip(trajectory.stamps.tolist(), rows.tolist(), strict=True):
            file.write(row_format % (format_stamp(stamp), *row))
