"""Why frames have no pose: one `timestamp reason` line for each."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from posefusion_ros.drives.tables.text import format_stamp
from posefusion_ros.estimates import Reason


def write_reasons(path: Path, reasons: Mapping[int, Reason]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.write("# timestamp reason\n")
        file.writelines(f"{format_stamp(stamp)} {reason.value}\n" for stamp, reason in sorted(reasons.items()))


def counted(reasons: Mapping[int, Reason]) -> dict[str, int]:
    return dict(Counter(reason.value for reason in reasons.values()).most_common())


def describe_counts(counts: Mapping[str, int]) -> str:
    return "Frames with no pose: " + ", ".join(f"{count} {reason}" for reason, count in counts.items())
