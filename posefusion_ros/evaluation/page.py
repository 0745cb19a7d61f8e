"""A report as one HTML file that needs nothing else: no scripts, and its figures inside it."""

from base64 import b64encode
from html import escape
from io import BytesIO
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from posefusion_ros.evaluation import plots
from posefusion_ros.geometry.pose import Array

if TYPE_CHECKING:
    from posefusion_ros.evaluation.report import Report


def render_page(report: "Report", points: Array | None) -> str:
    (name, judged), *others = report.errors.items()
    thinned = " Each mark is the worst of a short stretch of frames." if len(judged.stamps) > plots.MAX_MARKS else ""
    sections = [
        _section(
            "Trajectory",
            f"The {name} positions from above, coloured by their error.{thinned}",
            plots.trajectory_plot(report.reference, judged, points),
        ),
        _section("Error over time", f"Time runs from the first scored frame.{thinned}", plots.time_plot(report.errors)),
        _section(
            "Cumulative error",
            "A curve ends below 100% by the share of frames with no pose.",
            plots.cumulative_plot(report.errors),
        ),
        _section("Position against orientation", f"One mark for each {name} pose.", plots.scatter_plot(judged)),
    ]
    for other_name, other in others:
        caption = (
            f"Frames that have both poses; below the diagonal, {name} is the better. Frames that only {name} has: "
            f"{(judged.posed & ~other.posed).sum()}. Frames that only {other_name} has: {(other.posed & ~judged.posed).sum()}."
        )
        figure = plots.comparison_plot(name, judged, other_name, other)
        sections.append(_section(f"{other_name[:1].upper()}{other_name[1:]} against {name}", caption, figure))
    template = Template(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
    return template.substitute(
        drive=escape(str(report.drive)), pairing=escape(report.pairing()), table=_table(report), sections="\n".join(sections)
    )


def _table(report: "Report") -> str:
    def row(tag: str, cells: list[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    lines = []
    for section, rows in report.table().items():
        lines += [row("th", [section, *report.errors]), *(row("td", [label, *cells]) for label, cells in rows.items())]
    return "\n".join(lines)


def _section(title: str, caption: str, figure: Figure) -> str:
    picture = BytesIO()
    figure.savefig(picture, format="png", dpi=120, bbox_inches="tight", metadata={"Software": None})
    source = "data:image/png;base64," + b64encode(picture.getvalue()).decode()
    return f'<h2>{escape(title)}</h2>\n<p>{escape(caption)}</p>\n<img alt="{escape(title)}" src="{source}">'
