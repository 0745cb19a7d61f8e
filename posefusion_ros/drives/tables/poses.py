"""Tables of poses, whose rows go by time, by image name, or only by their order."""

import logging
import re
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np

from posefusion_ros.drives.listing import IMAGE_NAME
from posefusion_ros.drives.tables.pose_rows import are_poses, rows_of_matrices, trajectory_of
from posefusion_ros.drives.tables.text import NUMBER, TIME_NAME, read_table
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.pose import Array
from posefusion_ros.geometry.trajectory import Trajectory

COLUMNS = "timestamp tx ty tz qx qy qz qw"
POSE_NAMES = COLUMNS.split()[1:]
POSE_WIDTHS = (7, 12, 16)
CAMBRIDGE_HEADER = re.compile(r"x\W+y\W+z\W+w\W+p\W+q\W+r\b", re.IGNORECASE)
SMALL_UNIT = re.compile(r"x ?[\[(_]([mc]m)\b")
log = logging.getLogger(__name__)


class PoseTable:
    """The poses themselves are parsed only when asked for, so that a bad one does not keep a drive from being localized."""

    def __init__(self, path: Path, quaternion_order: str = "auto", time_unit: str = "") -> None:
        self.path, self._table = path, read_table(path)
        rows = self._table.rows
        name_column = self._join_names()
        self._is_cambridge = any(map(CAMBRIDGE_HEADER.search, self._table.preamble))
        width, time_column, self._columns = self._from_header(name_column) or self._from_width(name_column)
        if len(self._columns) == 7 and (quaternion_order != "auto" or self._is_cambridge):
            quaternion = sorted(self._columns[3:])
            self._columns[3:] = quaternion if quaternion_order == "xyzw" else quaternion[1:] + quaternion[:1]
        for line, cells in rows.items():
            if not max(time_column or 0, name_column or 0, *self._columns) < len(cells) <= width:
                raise self._table.error(line, f"{len(cells)} columns, not {width}; give {COLUMNS}, or a header that names those")
        self.stamps: Array | None = None
        self._lines = list(rows)
        if time_column is not None:
            by_stamp = self._table.lines_by_stamp(time_column, time_unit)
            self.stamps, self._lines = np.array(list(by_stamp), np.int64), list(by_stamp.values())
        self.names = None if name_column is None else [rows[line][name_column].replace("\\", "/") for line in self._lines]

    def __len__(self) -> int:
        return len(self._lines)

    def trajectory(self, stamps: Array | None = None, skip_dropouts: bool = False) -> Trajectory:
        """At the table's own times, or at `stamps`: one for each row, and negative for a row to leave out.

        With `skip_dropouts`, rows of NaN or zeros, which trackers write when they lose sight, are left out instead of refused.
        """
        stamps = self.stamps if stamps is None else stamps
        if stamps is None:
            raise PosefusionError(f"{self.path} has no times; give {COLUMNS} on each line")
        rows = self._rows()
        dropouts = np.isnan(rows).any(axis=1) | ~rows[:, 3:].any(axis=1)
        refused = ~are_poses(rows) & ~(dropouts & skip_dropouts)
        if refused.any():
            expected = f"a unit quaternion; the columns must be {COLUMNS}, or have a header that names them"
            expected = expected if len(self._columns) == 7 else "a rotation; give each 3x4 matrix row by row"
            raise self._table.error(self._lines[refused.argmax()], f"not a finite position and {expected}")
        if dropouts.any():
            log.warning("%s: left out %d rows that hold no pose", self.path, dropouts.sum())
        return trajectory_of(stamps[stamps >= 0], rows[stamps >= 0])

    def _rows(self) -> Array:
        rows = np.empty((len(self), len(self._columns)))
        for index, line in enumerate(self._lines):
            values = []
            for column in self._columns:
                cell = self._table.rows[line][column]
                try:
                    values.append(float(cell.replace(",", ".")))
                except ValueError:
                    raise self._table.error(
                        line, f"could not convert {cell[:40]!r} in column {column + 1}; give a plain number"
                    ) from None
            rows[index] = values
        if len(self._columns) > 7:
            return rows_of_matrices(rows.reshape(len(self), -1, 4))
        if self._is_cambridge:  # The camera's position, but the rotation from the map to the camera.
            rows[:, 3:6] *= -1
        if unit := next(filter(None, map(SMALL_UNIT.search, self._table.preamble[-1:])), None):
            rows[:, :3] /= 1000 if unit[1] == "mm" else 100
        return rows

    def _join_names(self) -> int | None:
        """The column of image names, if there is one. A name with spaces in it is made one cell again."""
        named = (cells for cells in islice(self._table.rows.values(), 20) if any(map(IMAGE_NAME.search, cells)))
        first = next(named, [])
        end = next((index for index, cell in enumerate(first) if IMAGE_NAME.search(cell)), None)
        if end is None or not self._table.is_spaced:
            return end
        column = next(index for index, cell in enumerate(first) if not NUMBER.fullmatch(cell))
        for cells in self._table.rows.values():
            end = next((index for index in range(column, len(cells)) if IMAGE_NAME.search(cells[index])), column)
            cells[column : end + 1] = [" ".join(cells[column : end + 1])]
        return column

    def _from_header(self, name_column: int | None) -> tuple[int, int | None, list[int]] | None:
        """The number of columns, the time's, and those of POSE_NAMES. A header is believed: many tools put w first."""
        for heading in reversed(self._table.headings):
            names: list[str] = []
            for cell in heading:
                names.append(_standard_name(cell, names))
            if not all(names.count(name) == 1 for name in POSE_NAMES):
                continue
            # `rostopic echo -p` gives the time of recording too.
            times = [index for index, name in enumerate(names) if name == "timestamp"]
            times = [index for index in times if heading[index].endswith("header.stamp")] or times
            if len(times) > 1 or (not times and name_column is None and len(names) > 7):
                raise PosefusionError(f"{self.path}: it is unclear which column has the time; head just that one `timestamp`")
            return len(names), times[0] if times else None, [names.index(name) for name in POSE_NAMES]
        return None

    def _from_width(self, name_column: int | None) -> tuple[int, int | None, list[int]]:
        widths = Counter(map(len, self._table.rows.values()))
        for width, _ in widths.most_common(1):
            numbers = [column for column in range(width) if column != name_column]
            if len(numbers) in POSE_WIDTHS:
                return width, None, numbers
            if len(numbers) - 1 in POSE_WIDTHS:
                return width, numbers[0], numbers[1:]
        return 8, 0, list(range(1, 8))


def _standard_name(cell: str, earlier: list[str]) -> str:
    if TIME_NAME.search(cell):
        return "timestamp"
    cell = re.sub(r"_[mc]?m$", "", cell)
    prefix, axis = cell[:-1], cell[-1:]
    if re.search("^q|quat|rot|orient|^r_?$", prefix) or (not prefix and (axis == "w" or f"t{axis}" in earlier)):
        return f"q{axis}"
    return f"t{axis}" if re.search(r"^$|^[tp](\b|_)|pos|trans", prefix) and "covariance" not in prefix else ""
