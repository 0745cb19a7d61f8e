"""One replay from start to finish."""

import json
import logging
import shutil
import tempfile
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from importlib.util import find_spec
from itertools import pairwise
from os import environ
from pathlib import Path
from typing import Any

from posefusion_ros.drives.reasons_file import describe_counts
from posefusion_ros.errors import WARNING_PREFIX, PosefusionError
from posefusion_ros.evaluation.replay.processes import NodeProcess, camera_environment, isolated_environment, stop
from posefusion_ros.evaluation.replay.recording import laps_folder
from posefusion_ros.evaluation.replay.usage import Usage
from posefusion_ros.files import all_staged
from posefusion_ros.settings import AbsoluteSettings, FusionSettings, RelativeSettings
from posefusion_ros.settings.drives import DriveOptions
from posefusion_ros.settings.nodes import MAX_CAMERA_TIMEOUT, PairingSettings

SAMPLE_PERIOD = 0.25


@dataclass(frozen=True)
class Replay:
    site: Path
    drive: Path
    out: Path
    absolute_out: Path | None = None
    stats: Path | None = None
    loop_minutes: float = 0.0
    isolated: bool = True
    drive_options: DriveOptions = field(default_factory=DriveOptions)
    absolute: AbsoluteSettings = field(default_factory=AbsoluteSettings)
    relative: RelativeSettings = field(default_factory=RelativeSettings)
    fusion: FusionSettings = field(default_factory=FusionSettings)
    pairing: PairingSettings = field(default_factory=PairingSettings)
    overwrite: bool = False
    reasons_out: Path | None = None


def require_ros() -> None:
    if find_spec("rclpy") is None:
        raise PosefusionError("ROS 2 is missing; source your ROS installation, or run pip install '.[ros]' in the source folder")


def run_replay(replay: Replay) -> dict[str, Any]:
    """Write the outputs, all or none, and return the figures."""
    require_ros()
    targets = {"out": replay.out, "absolute_out": replay.absolute_out, "stats": replay.stats, "reasons_out": replay.reasons_out}
    if replay.loop_minutes:
        targets[laps_folder(Path("out")).name] = laps_folder(replay.out)
    with ExitStack() as stack:
        drafts = stack.enter_context(all_staged(targets, replay.overwrite))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="posefusion-replay.")))
        environment = stack.enter_context(isolated_environment()) if replay.isolated else environ
        figures = _play(replay, folder, environment)
        (folder / "stats").write_text(json.dumps(figures, indent=2) + "\n", encoding="utf-8")
        for name, draft in drafts.items():
            shutil.move(folder / name, draft)
    return figures


def _play(replay: Replay, folder: Path, environment: Mapping[str, str]) -> dict[str, Any]:
    site = {"site": str(replay.site), "map_frame": replay.drive_options.map_frame}
    outputs = {name: str(folder / name) for name in ("out", "absolute_out", "reasons_out", "stats")}
    # Only poses at the images' stamps are recorded, and those that the wheels pace would overtake a slow camera's.
    pairing = asdict(replay.pairing)
    if replay.pairing.camera_timeout == PairingSettings.camera_timeout:
        pairing["camera_timeout"] = MAX_CAMERA_TIMEOUT
    parameters = {
        "relative_pose": site | asdict(replay.relative),
        "fusion": site | asdict(replay.fusion.given(replay.absolute)) | pairing,
        "absolute_pose": site | asdict(replay.absolute),
        "player": {"drive": str(replay.drive), "loop_minutes": replay.loop_minutes} | outputs | asdict(replay.drive_options),
    }
    launched, nodes = time.monotonic(), []
    try:
        for name, values in parameters.items():
            nodes.append(NodeProcess(name, values, folder, camera_environment(environment) if name == "player" else environment))
        *estimators, player = nodes
        usage = Usage({node.name: node.process.pid for node in estimators})
        while player.process.poll() is None:
            for node in estimators:
                if node.process.poll() is not None:
                    raise node.failure()
            usage.sample(time.monotonic())
            time.sleep(SAMPLE_PERIOD)
    finally:
        stop(nodes)
        for warning in dict.fromkeys(line for node in nodes for line in node.said(WARNING_PREFIX)):
            logging.warning(warning)
    if player.process.returncode or not (folder / "stats").exists():
        raise player.failure()
    figures: dict[str, Any] = json.loads((folder / "stats").read_text(encoding="utf-8"))
    start, first_pose = figures.pop("first_frame_at"), figures.pop("first_pose_at")
    end = start + figures["seconds"]
    edges = [*(start + 60 * index for index in range(len(figures["minutes"]))), end]
    for minute, span in zip(figures["minutes"], pairwise(edges), strict=True):
        minute["nodes"] = usage.between(*span)
    return figures | {"launch_to_first_pose_s": first_pose and first_pose - launched, "nodes": usage.between(start, end)}


def summary(figures: Mapping[str, Any]) -> str:
    laps = f" in {figures['laps']} laps" if figures["laps"] > 1 else ""
    lines = [f"Played {figures['frames']} frames{laps} over {figures['seconds']:.1f} s."]
    if figures["poses"]:
        lines += [
            f"Frames with a pose after the first fix: {figures['share_with_pose_after_first_fix']:.1%}",
            f"Delay from image to pose: {_delays(figures)}",
            f"First pose: {figures['launch_to_first_pose_s']:.1f} s after launch",
        ]
    else:
        lines.append("No frame got a pose; check that the drive was recorded in this Site.")
    if figures["reasons"]:
        lines.append(describe_counts(figures["reasons"]))
    nodes = figures["nodes"]
    total = {key: sum(node[key] for node in nodes.values()) for key in ("memory_peak_mb", "cores")}
    for name, node in (nodes | {"together": total}).items():
        lines.append(f"{name:>13}: {node['memory_peak_mb']:5.0f} MB, {node['cores']:.2f} cores")
    if figures["laps"] > 1:
        for number, minute in enumerate(figures["minutes"], 1):
            memory = sum(node["memory_median_mb"] for node in minute["nodes"].values())
            lines.append(f"Minute {number:3}: {memory:5.0f} MB, delay {_delays(minute)}")
    return "\n".join(lines)


def _delays(figures: Mapping[str, Any]) -> str:
    if figures["delay_median_ms"] is None:
        return "unknown: no pose"
    return f"{figures['delay_median_ms']:.1f} ms median, {figures['delay_p99_ms']:.1f} ms 99th percentile"
