"""A benchmark's figures as Markdown tables."""

import re
from collections.abc import Callable, Mapping
from typing import Any

Column = tuple[str, Callable[[Any], Any]]
"""A format, and how its value is read from one row's figures."""


def _cm(source: str) -> Column:
    return "{:.2f} cm", lambda row: 100 * row[source]["median_m"]


def _figure(source: str, name: str, layout: str) -> Column:
    return layout, lambda row: row[source][name]


def _within(source: str) -> dict[str, Column]:
    return {"25 cm, 2°": _figure(source, "within_25cm_2deg", "{:.1%}"), "5 cm, 5°": _figure(source, "within_5cm_5deg", "{:.1%}")}


def _accuracy(source: str) -> dict[str, Column]:
    return {
        "Posed": _figure(source, "posed", "{:.1%}"),
        "Median": _cm(source),
        **_within(source),
        "Wrong": _figure(source, "wrong", "{:.1%}"),
        "Over 25 cm": _figure(source, "over_25cm", "{:.1%}"),
        "Longest gap": _figure(source, "longest_gap_s", "{:.2f} s"),
        "Back after a jump": _figure(source, "recovery_s", "{:.2f} s"),
    }


def _nodes_total(name: str, layout: str) -> Column:
    return layout, lambda row: sum(node[name] for node in row["live"]["nodes"].values())


MAPPING: dict[str, Column] = {
    "Time": ("{:.1f} s", lambda row: row["seconds"]),
    "Peer's time": ("{:.1f} s", lambda row: row["peer_seconds"]),
    "Share of the peer's": ("{:.0%}", lambda row: row["seconds"] / row["peer_seconds"]),
    "Site": ("{:.1f} MB", lambda row: row["size_mb"]),
}
BY_DRIVE: dict[str, dict[str, Column]] = {
    "Accuracy of `localize`": _accuracy("offline"),
    "Accuracy of `replay`": _accuracy("live"),
    "Accuracy of the peer": {"Median": _cm("peer"), **_within("peer"), "Wrong": _figure("peer", "wrong", "{:.1%}")},
    "Median error, stage by stage": {
        "Lookup": _cm("lookup"),
        "Tracking": _cm("tracking"),
        "Classical fusion": _cm("classical"),
        "Recurrent fusion": _cm("recurrent"),
        "Cut from the peer's": ("{:.0%}", lambda row: 1 - row["recurrent"]["median_m"] / row["peer"]["median_m"]),
        "In the 95% region": _figure("recurrent", "coverage", "{:.1%}"),
        "Position alone": _figure("recurrent", "position_coverage", "{:.1%}"),
    },
    "Time for a frame": {
        "`localize`": _figure("offline", "ms", "{:.1f} ms"),
        "Peer": _figure("peer", "ms", "{:.0f} ms"),
        "Ratio": ("{:.0f}x", lambda row: row["peer"]["ms"] / row["offline"]["ms"]),
        **{
            name.title(): _figure("stage_ms", name, "{:.1f} ms")
            for name in ("decoding", "flow", "absolute", "relative", "fusion")
        },
        "One search": _figure("stage_ms", "search", "{:.0f} ms"),
    },
    "Live nodes": {
        "Delay, median": _figure("live", "delay_median_ms", "{:.1f} ms"),
        "Delay, 99th percentile": _figure("live", "delay_p99_ms", "{:.1f} ms"),
        "First pose": _figure("live", "launch_to_first_pose_s", "{:.1f} s"),
        "Cores": _nodes_total("cores", "{:.2f}"),
        "Memory": _nodes_total("memory_peak_mb", "{:.0f} MB"),
    },
}


def tables(results: Mapping[str, Any]) -> str:
    sites = results["sites"]
    drives = {f"{site}/{drive}": row for site, each in sites.items() for drive, row in each["drives"].items()}
    parts = [table("Mapping", "Site", MAPPING, {site: each["map"] for site, each in sites.items()})]
    parts += [table(title, "Drive", columns, drives) for title, columns in BY_DRIVE.items()]
    return "\n".join([f"{_plain(results['machine'])}\n", *filter(None, parts)])


def table(title: str, heading: str, columns: Mapping[str, Column], rows: Mapping[str, Any]) -> str:
    """A column with no figure is left out, and so is a table with none."""
    cells = {name: [_cell(column, row) for row in rows.values()] for name, column in columns.items()}
    cells = {name: texts for name, texts in cells.items() if set(texts) - {"-"}}
    lines = [[heading, *cells], ["---"] * (1 + len(cells)), *zip(map(_plain, rows), *cells.values(), strict=True)]
    return f"### {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines) if cells else ""


def _cell(column: Column, row: Any) -> str:
    try:
        return column[0].format(column[1](row))
    except (KeyError, TypeError, ZeroDivisionError):  # It was not measured, or it is None because there was no pose.
        return "-"


def _plain(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&#~]", r"\\\g<0>", " ".join(text.split()))
