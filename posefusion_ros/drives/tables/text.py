"""Text tables with a stamp in each row, as programs, editors and spreadsheets save them."""

import csv
import logging
import re
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from posefusion_ros.drives.listing import IMAGE_NAME
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.pose import Array
from posefusion_ros.text_files import read_text

NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d{1,3})?")
COMMENT = re.compile(r'(^"?|\s)#(?!N/A|[A-Z/0]+[!?])')  # Not a spreadsheet's #N/A or #REF!.
TIME_NAME = re.compile(r"time|stamp|^(t|ts|t_[num]?s|ns|secs?|seconds)$")
TIME_UNIT = re.compile(r"(?:time[a-z]*?|stamp|\bt)[ _]?[\[(]?([nuµμm]s|(?:nano|micro|milli)sec)?(?:ond)?s?\b")
NANOSECOND_DIGITS = {"ns": 0, "nanosec": 0, "us": 3, "µs": 3, "μs": 3, "microsec": 3, "ms": 6, "millisec": 6}
UNIT = re.compile(r"\[[^\[\]]*\]|\([^()]*\)")
MAX_LINE_LENGTH = 10_000
MAX_HEADINGS = 10_000
log = logging.getLogger(__name__)


@dataclass
class Table:
    path: Path
    headings: list[list[str]]
    """The cells of the titles, comments and headers above the rows, in lower case and without units."""
    rows: dict[int, list[str]]
    """Cells by line number."""
    preamble: list[str]
    """The lines of `headings`, whole."""
    is_spaced: bool = True
    """Whether white space parts the cells, so that a name may span several."""

    def error(self, line: int, problem: str) -> PosefusionError:
        return PosefusionError(f"{self.path}, line {line}: {problem}")

    def lines_by_stamp(self, column: int = 0, unit: str = "") -> dict[int, int]:
        """Line numbers in order of time. Of rows with the same stamp the first counts. A header's unit beats `unit`."""
        unit = next((match[1] or unit for line in reversed(self.preamble) if (match := TIME_UNIT.search(line))), unit)
        unit = "ns" if self.preamble and self.preamble[-1].startswith("%time,field.") else unit  # rostopic echo -p
        lines: dict[int, int] = {}
        clashes = []
        for line, cells in self.rows.items():
            first = lines.setdefault(self._stamp(line, cells[column], unit), line)
            if cells != self.rows[first]:
                clashes.append(line)
        if len(clashes) > max(2, len(self.rows) / 4):
            problem = f"this and {len(clashes) - 1} more rows repeat an earlier row's time; save the times with all their digits"
            raise self.error(clashes[0], problem)
        if clashes:
            log.warning(
                "%s: left out %d rows that repeat an earlier row's time, from line %d", self.path, len(clashes), clashes[0]
            )
        return dict(sorted(lines.items()))

    def _stamp(self, line: int, cell: str, unit: str) -> int:
        """Nanoseconds, exactly: a float would round today's times to a quarter of a microsecond."""
        if len(cell) > 60 or not NUMBER.fullmatch(cell):
            raise self.error(line, f"{cell[:40]!r} is not a time; give seconds as a plain number")
        value = Decimal(cell.replace(",", "."))
        # As seconds this would be billions of years away; as nanoseconds it is a date after 1973.
        stamp = round(value if value >= 10**17 else value.scaleb(NANOSECOND_DIGITS.get(unit, 9)))
        if not 0 <= stamp < 2**63:
            raise self.error(
                line, f"the time {cell[:40]} is out of range; give it in seconds, or head it `timestamp [ns]`, [us] or [ms]"
            )
        return stamp


def read_table(path: Path) -> Table:
    table = Table(path, [], {}, [])
    has_words = False
    for number, line in enumerate(read_text(path).replace("\u2212", "-").split("\n"), 1):
        if len(line) > MAX_LINE_LENGTH or len(table.headings) > MAX_HEADINGS:
            raise table.error(number, "this is far more text than a table's row or header has; check that this is the right file")
        try:
            cells = _split(COMMENT.split(line)[0] if "#" in line else line)
            if cells and (_is_data(cells) or _has_a_pose(line)):
                if not table.rows:
                    table.is_spaced = _delimiter(line) == " "
                table.rows[number] = cells
            elif not table.rows and line.strip():
                table.headings.append(_heading(line))
                table.preamble.append(line.lower())
                has_words |= bool(cells)
            elif cells and _heading(line) not in table.headings:  # Files joined end to end repeat their headers.
                table.rows[number] = cells
        except csv.Error as error:
            raise table.error(number, f"{error}; check that this is the right file") from None
    if not table.rows and has_words and sum(map(bool, table.headings)) > 3:
        raise PosefusionError(f"{path} has no line that starts with a time; check that this is the right file")
    return table


def _is_data(cells: list[str]) -> bool:
    """A first row with a bad cell must not pass for a header."""
    if NUMBER.match(cells[0]) or any(map(IMAGE_NAME.search, cells)):
        return True
    return 2 * sum(bool(NUMBER.fullmatch(cell)) for cell in cells) > len(cells)


def _has_a_pose(line: str) -> bool:
    """Nor must one whose image name holds a semicolon or a #, which splits it wrongly."""
    return sum(bool(NUMBER.fullmatch(cell)) for cell in re.split(r"[\s,;]+", line)) >= 7 and bool(
        re.search(r"(?i)\.(png|jpe?g)", line)
    )


def _heading(line: str) -> list[str]:
    return _split(UNIT.sub("", line.lower()).replace("#", ""))


def _delimiter(line: str) -> str:
    # Beside semicolons or tabs, a comma is a decimal mark.
    return ";" if ";" in line else "," if "," in line and "\t" not in line else " "


def _split(line: str) -> list[str]:
    delimiter = _delimiter(line)
    if delimiter == " " and '"' not in line:
        return line.split()
    row = next(csv.reader([line.replace("\t", " ").strip()], delimiter=delimiter, skipinitialspace=True), [])
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def format_stamp(stamp: int) -> str:
    """Seconds, with every nanosecond."""
    return f"{'-' if stamp < 0 else ''}{abs(stamp) // 10**9}.{abs(stamp) % 10**9:09d}"


def format_span(stamps: Array) -> str:
    return f"{stamps[0] / 1e9:.3f} to {stamps[-1] / 1e9:.3f} s"
