"""Text tables whose rows start with a stamp, as programs, editors and spreadsheets save them."""

import csv
import re
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from posefusion_ros.errors import PosefusionError

NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,3})?")
STAMP_LIMIT = 2**63


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]
    """The cells, in lower case, of the last line of words above the rows, whether or not it is a comment."""
    rows: dict[int, list[str]]
    """Cells by line number."""

    def error(self, line: int, problem: str) -> PosefusionError:
        return PosefusionError(f"{self.path}, line {line}: {problem}")

    def stamp(self, line: int, cell: str) -> int:
        """Nanoseconds, exactly: a float would round today's times to a quarter of a microsecond."""
        if not NUMBER.fullmatch(cell):
            raise self.error(line, f"{cell[:40]!r} is not a time; give seconds as a plain number")
        value = Decimal(cell.replace(",", "."))
        # As seconds this would be billions of years away; as nanoseconds it is a date after 1973.
        stamp = round(value if value >= 10**17 else value.scaleb(9))
        if not 0 <= stamp < STAMP_LIMIT:
            raise self.error(line, f"the time {cell[:40]} is out of range; give it in seconds")
        return stamp


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise PosefusionError(f"{path} does not exist; check the path") from None
    except IsADirectoryError:
        raise PosefusionError(f"{path} is a folder; give the path of a file") from None
    except UnicodeDecodeError:
        raise PosefusionError(f"{path} is not UTF-8 text; check the path, or save the file as UTF-8") from None


def read_table(path: Path) -> Table:
    """Comments, blank lines, titles and headers are left out of the rows."""
    header: list[str] = []
    rows: dict[int, list[str]] = {}
    for number, line in enumerate(read_text(path).split("\n"), 1):
        cells = _split(line)
        if not cells:
            continue
        is_comment = cells[0].startswith("#")
        if not rows and (is_comment or not NUMBER.match(cells[0])):
            header = [cell.lower() for cell in _split(line.replace("#", ""))] or header
        elif not is_comment and (cells[0][:1].isdigit() or [cell.lower() for cell in cells] != header):
            rows[number] = cells
    return Table(path, header, rows)


def _split(line: str) -> list[str]:
    delimiter = next((mark for mark in ";\t," if mark in line), None)
    if delimiter is None and '"' not in line:
        return line.split()
    cells = [cell.strip() for cell in next(csv.reader([line.strip()], delimiter=delimiter or " ", skipinitialspace=True), [])]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def format_stamp(stamp: int) -> str:
    """Seconds, with every nanosecond."""
    return f"{stamp // 10**9}.{stamp % 10**9:09d}"
