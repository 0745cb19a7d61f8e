"""One drive through the estimators in turn: what each stage costs, and what it adds."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import tee
from pathlib import Path
from typing import TypeVar

from posefusion_ros.absolute.localizer import MapLocalizer
from posefusion_ros.drives.drive import Drive
from posefusion_ros.estimates import Fix
from posefusion_ros.evaluation.benchmark.commands import PEER_EVERY
from posefusion_ros.fusion.estimator import Fusion
from posefusion_ros.fusion.odometry import RecordedWheels
from posefusion_ros.mapping.site import load_site
from posefusion_ros.pipeline import locate, measure, track
from posefusion_ros.relative.estimator import RelativeEstimator
from posefusion_ros.settings import AbsoluteSettings, FusionSettings, RelativeSettings

T = TypeVar("T")


@dataclass(frozen=True)
class Stages:
    milliseconds: dict[str, list[float]]
    """Of each stage, for each frame."""
    fixes: dict[str, list[Fix]]
    """From lookup in single frames, from tracking, and from the classical and the recurrent fusion of what tracking gave."""


class _Stopwatch:
    """Times the pipeline's stages. Each draws on the one before, whose time is not its own."""

    def __init__(self) -> None:
        self.milliseconds: defaultdict[str, list[float]] = defaultdict(list)
        self._counted = 0.0

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        start, counted = time.perf_counter(), self._counted
        yield
        own = time.perf_counter() - start - (self._counted - counted)
        self._counted += own
        self.milliseconds[stage].append(1000 * own)

    def timed(self, stage: str, items: Iterator[T]) -> Iterator[T]:
        while True:
            with self.timing(stage):
                item = next(items, None)
            if item is None:
                return
            yield item


def run_stages(folder: Path, drive: Drive, device: str) -> Stages:
    site, watch = load_site(folder), _Stopwatch()
    tracking, lookup = (MapLocalizer(site, AbsoluteSettings(device=device)) for _ in range(2))
    odometer = RelativeEstimator(RelativeSettings(device=device), folder)
    recurrent, classical = (Fusion(FusionSettings(device=device, fusion=name), folder) for name in ("trnn", "kalman"))
    fixes: dict[str, list[Fix]] = {name: [] for name in ("lookup", "tracking", "classical", "recurrent")}

    tracked = watch.timed("flow", track(drive, watch.timed("decoding", drive.frames())))
    sightings, copies = tee(watch.timed("absolute", locate(tracked, tracking)))
    frames = watch.timed("relative", measure(copies, odometer, RecordedWheels(drive)))
    looked_up = set(drive.stamps()[::PEER_EVERY].tolist())
    for inputs, sighting in zip(frames, sightings, strict=True):
        with watch.timing("fusion"):
            found = {"tracking": inputs.absolute, "recurrent": recurrent.fuse(**vars(inputs)).fix}
        found["classical"] = classical.fuse(**vars(inputs)).fix
        if sighting.flow and sighting.stamp in looked_up:
            lookup.forget()
            with watch.timing("search"):
                found["lookup"] = lookup.locate(sighting.flow)
        for name, each in found.items():
            fixes[name] += [Fix(each.stamp, each.map_from_camera, each.covariance)] if each else []
    return Stages(watch.milliseconds, fixes)
