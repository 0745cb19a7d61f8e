"""Judges trajectories against a drive, and puts the result as text, as JSON and as a web page."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from posefusion_ros.drives.drive import Drive
from posefusion_ros.drives.tables.text import format_span
from posefusion_ros.errors import PosefusionError
from posefusion_ros.evaluation.metrics import THRESHOLDS, WRONG_DEGREES, WRONG_METRES, Errors, figures, measure
from posefusion_ros.files import staged
from posefusion_ros.geometry.pose import Array
from posefusion_ros.geometry.trajectory import Trajectory

STATISTICS = {"median": "median", "mean": "mean", "rmse": "RMSE", "p95": "95th percentile"}


@dataclass(frozen=True)
class Report:
    drive: Path
    reference: Trajectory
    """At the frames that are scored."""
    unreferenced: int
    """Frames that have no reference pose, and so are not scored."""
    errors: dict[str, Errors]
    """By the trajectory's name; the first is the one judged."""
    unpaired: dict[str, int]
    """Poses that are not at any frame's stamp."""

    @cached_property
    def figures(self) -> dict[str, dict[str, Any]]:
        return {name: {**figures(errors), "unpaired_poses": self.unpaired[name]} for name, errors in self.errors.items()}

    def pairing(self) -> str:
        judged = next(iter(self.figures.values()))
        text = f"Paired {judged['paired']} of {judged['frames']} frames with a pose."
        if self.unreferenced:
            text += f" Frames left out for lack of a reference pose: {self.unreferenced}."
        if judged["unpaired_poses"]:
            text += f" Poses left out because no frame has their stamp: {judged['unpaired_poses']}."
        return text

    def table(self) -> dict[str, dict[str, list[str]]]:
        """Sections of labelled rows, with a cell for each trajectory."""
        columns = self.figures.values()

        def shares(name: str) -> list[str]:
            return [f"{100 * column[name]:.2f}%" for column in columns]

        def errors(metres: float | None, degrees: float | None) -> str:
            return "no pose" if metres is None else f"{100 * metres:.2f} cm {degrees:6.2f} deg"

        return {
            "Frames with a pose": {
                label: [errors(column["position_m"][name], column["orientation_deg"][name]) for column in columns]
                for name, label in STATISTICS.items()
            },
            "All frames": {
                "median": [errors(column["median_m"], column["median_deg"]) for column in columns],
                **{f"within {100 * far:.0f} cm and {turned} deg": shares(name) for name, (far, turned) in THRESHOLDS.items()},
                "no pose": shares("no_pose"),
                "over 25 cm off": shares("over_25cm"),
                f"wrong (over {WRONG_METRES} m or {WRONG_DEGREES} deg)": shares("wrong"),
                "longest gap": [f"{column['longest_gap_s']:.2f} s" for column in columns],
            },
        }

    def summary(self) -> str:
        def line(label: str, cells: list[str]) -> str:
            return f"{label:<30}" + "".join(f"{cell:>24}" for cell in cells)

        lines = [self.pairing()]
        for section, rows in self.table().items():
            lines += [line(section, list(self.errors)), *(line(f"  {label}", cells) for label, cells in rows.items())]
        return "\n".join(lines)

    def as_json(self) -> str:
        fields = {"drive": str(self.drive), "frames_without_reference": self.unreferenced, "trajectories": self.figures}
        return json.dumps(fields, indent=2, allow_nan=False) + "\n"


def evaluate(drive: Drive, trajectories: dict[str, Trajectory]) -> Report:
    reference, stamps = drive.reference(), drive.stamps()
    poses, known = reference.at(stamps)
    if not known.any():
        raise PosefusionError(
            f"paired 0 of {len(stamps)} frames: no frame of {drive.path} ({format_span(stamps)}) has a reference pose "
            f"({format_span(reference.stamps)}); record both on one clock, with at least one pose a second"
        )
    unpaired = {}
    for name, trajectory in trajectories.items():
        unpaired[name] = len(trajectory) - len(set(trajectory.pair(stamps)[1].tolist()))
        if len(trajectory) and unpaired[name] == len(trajectory):
            raise PosefusionError(
                f"paired 0 of {len(stamps)} frames: no {name} pose ({format_span(trajectory.stamps)}) is within 2 ms of "
                f"an image of {drive.path} ({format_span(stamps)}); give the drive that was localized, with its stamps"
            )
    errors = {name: measure(stamps[known], poses[known], trajectory) for name, trajectory in trajectories.items()}
    return Report(drive.path, Trajectory(stamps[known], poses[known]), int((~known).sum()), errors, unpaired)


def page_path(target: Path) -> Path:
    """Where the page goes: `target` is a folder, or the page itself if it ends in .html."""
    return target if target.suffix.lower() == ".html" else target / "report.html"


def write_report(
    folder: Path, drive: Drive, trajectories: dict[str, Trajectory], points: Array | None = None, overwrite: bool = False
) -> Report:
    """Writes the page and the JSON beside it. `points` is the map's cloud, drawn under the trajectory."""
    from posefusion_ros.evaluation.page import render_page  # Matplotlib is slow to load, and printing needs none of it.

    page = page_path(folder)
    if page.parent.is_file():
        raise PosefusionError(f"{page.parent} is a file; give a folder, or a name that ends in .html")
    report = evaluate(drive, trajectories)
    html = render_page(report, points)
    with staged(page, overwrite) as page_draft, staged(page.with_suffix(".json"), overwrite) as json_draft:
        page_draft.write_text(html, encoding="utf-8", errors="replace")
        json_draft.write_text(report.as_json(), encoding="utf-8")
    return report
