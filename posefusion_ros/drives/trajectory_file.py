"""TUM trajectories: one `timestamp tx ty tz qx qy qz qw` line for each pose."""

import logging
from pathlib import Path

import numpy as np

from posefusion_ros.drives.text_table import Table, format_stamp, read_table
from posefusion_ros.geometry.pose import from_quaternion, to_quaternion
from posefusion_ros.geometry.trajectory import Trajectory

COLUMNS = "timestamp tx ty tz qx qy qz qw"
log = logging.getLogger(__name__)


def read_trajectory(path: Path, skip_dropouts: bool = False) -> Trajectory:
    """With `skip_dropouts`, rows of NaN or zeros, which trackers write when they lose sight, are left out instead of refused."""
    table = read_table(path)
    stamps, rows = [], []
    for line, cells in table.rows.items():
        if len(cells) != 8:
            raise table.error(line, f"{len(cells)} columns; a TUM trajectory has 8: {COLUMNS}")
        stamps.append(table.stamp(line, cells[0]))
        try:
            rows.append([float(cell.replace(",", ".")) for cell in cells[1:]])
        except ValueError as error:
            raise table.error(line, f"{error}; give plain numbers: {COLUMNS}") from None
    values = np.array(rows).reshape(-1, 7)[:, _column_order(table)]
    norms = np.linalg.norm(values[:, 3:], axis=1)
    dropouts = ~np.isfinite(values).all(axis=1) | (norms == 0)
    valid = ~dropouts & (abs(norms - 1) < 0.05)
    refused = ~valid & ~(dropouts & skip_dropouts)
    if refused.any():
        line = list(table.rows)[refused.argmax()]
        raise table.error(line, f"not a finite position and a unit quaternion; the columns must be {COLUMNS}")
    if dropouts.any():
        log.warning("%s: left out %d rows that hold no pose", path, dropouts.sum())
    if not valid.any():
        return Trajectory.of([])
    return Trajectory.of(
        zip(np.array(stamps)[valid].tolist(), from_quaternion(values[valid, :3], values[valid, 3:]), strict=True)
    )


def _column_order(table: Table) -> list[int]:
    return list(range(7))


def write_trajectory(path: Path, trajectory: Trajectory) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.write(f"# {COLUMNS}\n")
        if not len(trajectory):
            return
        rows = np.hstack([trajectory.poses[:, :3, 3], to_quaternion(trajectory.poses)])
        row_format = "%s" + " %.6f" * 3 + " %.9f" * 4 + "\n"
        for stamp, row in zip(trajectory.stamps.tolist(), rows.tolist(), strict=True):
            file.write(row_format % (format_stamp(stamp), *row))
