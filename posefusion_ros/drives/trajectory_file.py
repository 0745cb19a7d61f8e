"""TUM trajectories: one `timestamp tx ty tz qx qy qz qw` line for each pose."""

import logging
import re
from pathlib import Path

import numpy as np

from posefusion_ros.drives.pose_rows import are_poses, trajectory_of
from posefusion_ros.drives.text_table import TIME_NAME, Table, format_stamp, read_table
from posefusion_ros.geometry.pose import to_quaternion
from posefusion_ros.geometry.trajectory import Trajectory

COLUMNS = "timestamp tx ty tz qx qy qz qw"
log = logging.getLogger(__name__)


def read_trajectory(path: Path, skip_dropouts: bool = False) -> Trajectory:
    """With `skip_dropouts`, rows of NaN or zeros, which trackers write when they lose sight, are left out instead of refused."""
    table = read_table(path)
    width, (time_column, *pose_columns) = _layout(table)
    for line, cells in table.rows.items():
        if not max(time_column, *pose_columns) < len(cells) <= width:
            raise table.error(line, f"{len(cells)} columns, not {width}; give {COLUMNS}, or a header that names those")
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


def _layout(table: Table) -> tuple[int, list[int]]:
    """The number of columns, and where each of COLUMNS is. A header that names them is believed: many tools put w first."""
    for heading in reversed(table.headings):
        names: list[str] = []
        for cell in heading:
            names.append(_standard_name(cell, names))
        if all(names.count(name) == 1 for name in COLUMNS.split()):
            return len(names), [names.index(name) for name in COLUMNS.split()]
    return 8, list(range(8))


def _standard_name(cell: str, earlier: list[str]) -> str:
    if TIME_NAME.search(cell):
        return "timestamp"
    prefix, axis = cell[:-1], cell[-1:]
    if re.search("^q|quat|rot|orient|^r_?$", prefix) or (not prefix and (axis == "w" or f"t{axis}" in earlier)):
        return f"q{axis}"
    return f"t{axis}" if re.search(r"^$|^[tp](\b|_)|pos|trans", prefix) else ""


def write_trajectory(path: Path, trajectory: Trajectory) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.write(f"# {COLUMNS}\n")
        if not len(trajectory):
            return
        rows = np.hstack([trajectory.poses[:, :3, 3], to_quaternion(trajectory.poses)])
        row_format = "%s" + " %.6f" * 3 + " %.9f" * 4 + "\n"
        for stamp, row in zip(trajectory.stamps.tolist(), rows.tolist(), strict=True):
            file.write(row_format % (format_stamp(stamp), *row))
