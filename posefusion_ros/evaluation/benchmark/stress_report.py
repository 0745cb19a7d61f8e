"""A stress run's records, summed up in all and for each trouble."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from posefusion_ros.evaluation.benchmark.tables import Column, table

Figures = dict[str, Any]
SOURCES = {"fused": "Fused poses", "absolute": "Absolute poses"}


def summarize(records: Sequence[Figures]) -> Figures:
    """A drive counts under each of its troubles."""
    done = sorted((record for record in records if "error" not in record), key=lambda record: record["name"])
    drives = [record for record in done if "frames" in record]
    groups = {"all": drives, "no trouble": [drive for drive in drives if not drive["troubles"]]}
    for trouble in sorted({trouble for drive in drives for trouble in drive["troubles"]}, key=str.lower):
        groups[trouble] = [drive for drive in drives if trouble in drive["troubles"]]
    return {
        "troubles": {name: _summed(group) for name, group in groups.items() if group},
        "wrong_drives": {
            drive["name"]: {"troubles": ", ".join(drive["troubles"])} | _summed([drive])
            for drive in drives
            if any(drive[source]["wrong_frames"] for source in SOURCES)
        },
        "failed": {record["name"]: record["error"].splitlines()[-1] for record in records if "error" in record},
        "sites": len(done) - len(drives),
        "mapping_cpu_seconds": sum(record["cpu_seconds"] for record in done if "frames" not in record),
        "driving_cpu_seconds": sum(drive["cpu_seconds"] for drive in drives),
    }


def _summed(drives: Sequence[Figures]) -> Figures:
    frames = sum(drive["frames"] for drive in drives)
    figures: Figures = {"frames": frames, "reasons": dict(sum((Counter(drive["reasons"]) for drive in drives), Counter()))}
    for source in SOURCES:
        metres = np.concatenate([drive[source]["metres"] for drive in drives])
        figures[source] = {
            "posed": len(metres) / frames,
            "wrong": sum(len(drive[source]["wrong_frames"]) for drive in drives),
            "over_25cm": int((metres > 0.25).sum()),
            "median_m": float(np.median(metres)) if len(metres) else None,
            "coverage": sum(drive[source]["in_region"] for drive in drives) / len(metres) if len(metres) else None,
        }
    return figures


def stress_tables(summary: Figures) -> str:
    rows, frames = summary["troubles"], summary["troubles"].get("all", {}).get("frames", 0)
    reasons = {reason: _count("reasons", reason) for reason in sorted({name for row in rows.values() for name in row["reasons"]})}
    wrong = {"Troubles": ("{}", lambda row: row["troubles"])} | {title: _count(name, "wrong") for name, title in SOURCES.items()}
    parts = [
        f"{frames:,} frames in {summary['sites']} simulated sites. CPU time: {summary['mapping_cpu_seconds']:.0f} s to survey "
        f"and map, {summary['driving_cpu_seconds']:.0f} s to render and localize.\n",
        *(table(title, "Trouble", _accuracy(source), rows) for source, title in SOURCES.items()),
        table("Frames with no fused pose, by reason", "Trouble", reasons, rows),
        table("Wrong poses, by drive", "Drive", wrong, summary["wrong_drives"]),
        table("Failed", "Site or drive", {"Error": ("{}", str)}, summary["failed"]),
    ]
    return "\n".join(filter(None, parts))


def _count(group: str, name: str) -> Column:
    return "{:,}", lambda row: row[group][name]


def _accuracy(source: str) -> dict[str, Column]:
    return {
        "Frames": ("{:,}", lambda row: row["frames"]),
        "Posed": ("{:.1%}", lambda row: row[source]["posed"]),
        "Wrong": _count(source, "wrong"),
        "Over 25 cm": _count(source, "over_25cm"),
        "Median": ("{:.2f} cm", lambda row: 100 * row[source]["median_m"]),
        "In the 95% region": ("{:.1%}", lambda row: row[source]["coverage"]),
    }
