"""Every measurement of one site, as plain figures."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from posefusion_ros.drives.opening import open_drive
from posefusion_ros.drives.trajectory_file import read_trajectory
from posefusion_ros.errors import PosefusionError
from posefusion_ros.estimates import Fix
from posefusion_ros.evaluation.benchmark.commands import PEER_EVERY, Peer, posefusion
from posefusion_ros.evaluation.benchmark.integrity import coverage, recovery_seconds
from posefusion_ros.evaluation.benchmark.stages import run_stages
from posefusion_ros.evaluation.metrics import figures, measure
from posefusion_ros.geometry.trajectory import Trajectory
from posefusion_ros.mapping.keyframes import posed_frames

Figures = dict[str, Any]
SURVEY = "map"


def drives_in(folder: Path) -> list[Path]:
    """The drives to localize. Each is opened now, so that a bad one is found before the long work."""
    if not (folder / SURVEY).exists():
        raise PosefusionError(f"{folder} has no drive named {SURVEY}; give a folder with that and the drives to localize")
    drives = sorted(path for path in folder.iterdir() if path.is_dir() and path.name != SURVEY and path.name[0] != ".")
    if not drives:
        raise PosefusionError(f"{folder} has no drive besides {SURVEY}; add the drives to localize")
    for drive in drives:
        posed_frames(open_drive(drive))
    return drives


@dataclass(frozen=True)
class SiteBenchmark:
    out: Path
    """A new folder for the maps and trajectories."""
    peer: Peer | None
    live: bool
    stages: bool
    device: str

    def map(self, survey: Path) -> Figures:
        timed = posefusion("map", survey, "--out", self.out / "site")
        return {
            "seconds": timed.seconds,
            "size_mb": (self.out / "site" / "map.npz").stat().st_size / 1e6,
            "peer_seconds": self.peer and self.peer.map_seconds(survey, self.out / "peer"),
        }

    def drive(self, path: Path) -> Figures:
        drive, site, out = open_drive(path), self.out / "site", self.out / "drives" / path.name
        route = posed_frames(drive)
        chosen = np.isin(route.stamps, drive.stamps()[::PEER_EVERY])
        sampled = Trajectory(route.stamps[chosen], route.poses[chosen])
        timed = posefusion("localize", site, path, "--out", out / "poses.txt", "--device", self.device)
        found: Figures = {
            "offline": _scored(route, read_trajectory(out / "poses.txt")) | {"ms": 1000 * timed.seconds / len(drive)}
        }
        if self.peer:
            milliseconds = self.peer.milliseconds_a_frame(path, self.out / "peer", out / "peer.txt")
            found["peer"] = _scored(sampled, read_trajectory(out / "peer.txt")) | {"ms": milliseconds}
        if self.live:
            posefusion("replay", site, path, "--out", out / "live.txt", "--stats", out / "live.json", "--device", self.device)
            found["live"] = json.loads((out / "live.json").read_bytes()) | _scored(route, read_trajectory(out / "live.txt"))
        if self.stages:
            stages = run_stages(site, drive, self.device)
            found["stage_ms"] = {name: float(np.mean(times)) for name, times in stages.milliseconds.items()}
            found["search_max_ms"] = max(stages.milliseconds["search"], default=None)
            for name, fixes in stages.fixes.items():
                found[name] = _scored(sampled if name == "lookup" else route, _trajectory(fixes))
                found[name] |= {"coverage": coverage(fixes, route, 6), "position_coverage": coverage(fixes, route, 3)}
        return found


def _scored(route: Trajectory, estimate: Trajectory) -> Figures:
    errors = measure(route.stamps, route.poses, estimate)
    recoveries = recovery_seconds(errors, route)
    median = float(np.median(recoveries)) if recoveries else math.inf
    return figures(errors) | {"jumps": len(recoveries), "recovery_s": median if math.isfinite(median) else None}


def _trajectory(fixes: Iterable[Fix]) -> Trajectory:
    return Trajectory.of((fix.stamp, fix.map_from_camera) for fix in fixes)
