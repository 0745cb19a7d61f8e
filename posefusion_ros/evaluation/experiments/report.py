"""An experiment's results, as two CSV files and one page."""

import csv
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from posefusion_ros.evaluation.experiments.grid import AXES, FRAME_FACTORS, Grid
from posefusion_ros.evaluation.experiments.heat_maps import describe, heat_map
from posefusion_ros.evaluation.experiments.plan import Cell
from posefusion_ros.evaluation.experiments.records import load_arrays
from posefusion_ros.evaluation.experiments.scores import Score, Table, median, score, spread, tables
from posefusion_ros.evaluation.page import html_page, section

CELLS, SUMMARY, PAGE = "results.csv", "summary.csv", "report.html"
MAX_DRAWN = 2000
INTRO = (
    "Each place gives the median position error, its improvement on the absolute pose, and the share of frames with a pose.\n"
    "The median is over the frames with an absolute pose; one that fusion leaves out counts as infinitely wrong. "
    "After ± comes the standard deviation over the training seeds. The lowest error of each row is framed."
)


def write_report(grid: Grid, cells: Sequence[Cell], failures: Mapping[Path, str], files: Mapping[str, Path]) -> None:
    """`files` has the paths to write CELLS, SUMMARY and PAGE at."""
    _write_csv(files[CELLS], [_row(cell, failures) for cell in cells])
    summary, sections, overview = [], [], {}
    for name, study in grid.studies.items():
        own = [cell for cell in cells if cell.study == name]
        overview[name] = [f"{len(own)} cells", f"seeds {', '.join(map(str, study.seeds))}"]
        layout = f"Rows: {', '.join(study.rows)}. Columns: {', '.join(study.columns)}."
        pooled = [
            f" {axis.title()}: {' + '.join(study.names[axis])}." for axis in AXES[:2] if axis not in study.rows + study.columns
        ]
        for page, table in tables(study, own).items():
            summary += [{"study": name, **dict(page), **row} for row in _summary(table)]
            if len(table) <= MAX_DRAWN:
                counts = {count for entry in table.values() for count in entry.parameters}
                improvement = "test" in study.rows + study.columns and any(counts) and "fusion" in dict(page)
                title = f"{name}: {describe(page, ' + ')}" if page else name
                sections.append(section(title, layout + "".join(pooled), heat_map(table, improvement, len(counts) > 1)))
            else:
                overview[name][0] = f"{len(own)} cells, too many to draw; see {SUMMARY}"
    _write_csv(files[SUMMARY], summary)
    causes = Counter(failures[cell.errors] for cell in cells if cell.errors in failures)
    intro = "\n".join([INTRO, *(f"{count} cells failed: {cause}" for cause, count in causes.items())])
    files[PAGE].write_text(html_page("Experiment", intro, {"Studies": overview}, sections), encoding="utf-8")


def _row(cell: Cell, failures: Mapping[Path, str]) -> dict[str, Any]:
    row = {"study": cell.study, **cell.labels, "seed": cell.seed}
    if cell.errors in failures:
        return row | {"failure": f"failed: {failures[cell.errors]}"}
    stored = load_arrays(cell.errors)
    relative = dict(zip(("relative_1m_m", "relative_1m_deg"), median(stored["relative"]), strict=True))
    return row | score(stored["absolute"], stored["fused"])._asdict() | relative | {"parameters": int(stored["parameters"])}


def _summary(table: Table) -> list[dict[str, Any]]:
    rows = []
    for (row, column), entry in table.items():
        figures: dict[str, Any] = {
            "seeds": len(entry.scores),
            "parameters": min(entry.parameters) if len(entry.parameters) == 1 else "",
        }
        for name in Score._fields:
            figures[name], deviation = spread([getattr(each, name) for each in entry.scores])
            if name in ("median_m", "median_deg", "improvement_percent"):
                figures[f"{name}_sd"] = deviation
        rows.append(dict(row + column) | figures)
    return rows


def _write_csv(path: Path, rows: Sequence[dict[str, Any]]) -> None:
    names = list(dict.fromkeys(name for row in rows for name in row))
    labels = [name for name in ("study", *AXES, *FRAME_FACTORS) if name in names] + [name for name in names if "." in name]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(labels + names)))
        writer.writeheader()
        writer.writerows({name: _plain(value) for name, value in row.items()} for row in rows)


def _plain(value: Any) -> Any:
    return value if not isinstance(value, float) else f"{value:.6g}" if np.isfinite(value) else ""
