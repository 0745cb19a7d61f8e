"""One drive through the estimators in turn: what each stage costs, and what it adds."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from posefusion_ros.absolute.localizer import MapLocalizer
from posefusion_ros.drives.drive import Drive
from posefusion_ros.estimates import Fix
from posefusion_ros.evaluation.benchmark.commands import PEER_EVERY
from posefusion_ros.fusion.estimator import Fusion
from posefusion_ros.mapping.site import load_site
from posefusion_ros.relative.estimator import RelativeEstimator
from posefusion_ros.settings import AbsoluteSettings, FusionSettings, RelativeSettings
from posefusion_ros.vision.flow import FlowTracker


@dataclass(frozen=True)
class Stages:
    milliseconds: dict[str, list[float]]
    """Of each stage, for each frame."""
    fixes: dict[str, list[Fix]]
    """From lookup in single frames, from tracking, and from the classical and the recurrent fusion of what tracking gave."""


def run_stages(folder: Path, drive: Drive, device: str) -> Stages:
    site, flows = load_site(folder), FlowTracker(drive.camera)
    tracking, lookup = (MapLocalizer(site, AbsoluteSettings(device=device)) for _ in range(2))
    odometer = RelativeEstimator(RelativeSettings(device=device), folder)
    recurrent, classical = (Fusion(FusionSettings(device=device, fusion=name), folder) for name in ("trnn", "kalman"))
    stages = Stages(defaultdict(list), {name: [] for name in ("lookup", "tracking", "classical", "recurrent")})

    @contextmanager
    def timed(stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        stages.milliseconds[stage].append(1000 * (time.perf_counter() - start))

    frames, looked_up = drive.frames(), set(drive.stamps()[::PEER_EVERY].tolist())
    while True:
        with timed("decoding"):
            frame = next(frames, None)
        if frame is None:
            return stages
        with timed("flow"):
            flow = flows.track(frame)
        if flow is None:
            continue
        with timed("absolute"):
            fix = tracking.locate(flow)
        with timed("relative"):
            motion = odometer.advance(flow)
        with timed("fusion"):
            found = {"tracking": fix, "recurrent": recurrent.fuse(flow.stamp, fix, motion).fix}
        found["classical"] = classical.fuse(flow.stamp, fix, motion).fix
        if flow.stamp in looked_up:
            lookup.forget()
            with timed("search"):
                found["lookup"] = lookup.locate(flow)
        for name, each in found.items():
            stages.fixes[name] += [Fix(each.stamp, each.map_from_camera, each.covariance)] if each else []
