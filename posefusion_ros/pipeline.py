"""Offline localization: the three estimators that the nodes wrap. A drive passes through `track`, `locate` and `measure`."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import tee
from pathlib import Path
from typing import TYPE_CHECKING

from posefusion_ros.absolute.lens import Lens
from posefusion_ros.absolute.methods import Localizer, load_localizer
from posefusion_ros.absolute.recorded import fixes_by_frame
from posefusion_ros.drives.drive import Drive, Frame
from posefusion_ros.estimates import Fix, Fused, Motion, Reason
from posefusion_ros.fusion.inputs import Inputs
from posefusion_ros.fusion.odometry import RecordedWheels
from posefusion_ros.geometry.trajectory import Trajectory
from posefusion_ros.processes import forked
from posefusion_ros.settings import AbsoluteSettings, FusionSettings, RelativeSettings
from posefusion_ros.threads import prefetched
from posefusion_ros.vision.flow import Flow, FlowTracker

if TYPE_CHECKING:
    from posefusion_ros.relative.estimator import RelativeEstimator

FRAMES_AHEAD = 400


@dataclass(frozen=True)
class Sighting:
    """What one image has told so far."""

    stamp: int
    flow: Flow | None
    """None if the camera is frozen."""
    cold: bool
    """All that went before is to be forgotten."""
    fix: Fix | None = None
    reason: Reason | None = None
    lens: Lens | None = None


@dataclass(frozen=True)
class Located:
    absolute: Fix | None
    relative: Motion
    fused: Fused
    lens: Lens | None = None
    """What the drive has shown of its camera so far."""

    @property
    def stamp(self) -> int:
        return self.relative.stamp


def localize(
    site: Path,
    drive: Drive,
    absolute: AbsoluteSettings | Trajectory | None = None,
    relative: RelativeSettings | None = None,
    fusion: FusionSettings | None = None,
    fork: bool = False,
) -> Iterator[Located]:
    """One result for each frame. `absolute` may be another system's poses, with the images' stamps.

    With `fork`, the images are worked on in a child process. That is faster, and safe only in a program with no threads yet.
    """
    source, fusion = AbsoluteSettings() if absolute is None else absolute, fusion or FusionSettings()
    if isinstance(source, AbsoluteSettings):
        fusion = fusion.given(source)
    wheels, sightings = RecordedWheels(drive), partial(_sightings, site, drive, source)
    with forked(sightings, FRAMES_AHEAD) if fork else nullcontext(sightings()) as sighted:
        # The child is under way while torch loads.
        from posefusion_ros.fusion.offline import fuse_frames
        from posefusion_ros.relative.estimator import RelativeEstimator

        lenses: deque[Lens | None] = deque()

        def noted(sighting: Sighting) -> Sighting:
            lenses.append(sighting.lens)  # Not the whole sighting: a method that looks ahead would pile up images.
            return sighting

        frames, to_fuse = tee(measure(map(noted, sighted), RelativeEstimator(relative or RelativeSettings(), site), wheels))
        for inputs, fused in zip(frames, fuse_frames(fusion, site, to_fuse), strict=True):
            assert inputs.relative
            yield Located(inputs.absolute, inputs.relative, fused, lenses.popleft())


def track(drive: Drive, frames: Iterable[Frame] | None = None, cold_starts: Collection[int] = ()) -> Iterator[Sighting]:
    """The nodes each track the flow for themselves. It depends on the images alone, so here the estimators share it."""
    tracker = FlowTracker(drive.camera)
    for frame in drive.frames() if frames is None else frames:
        if cold := frame.stamp in cold_starts or not drive.is_sequence:
            tracker = FlowTracker(drive.camera)
        flow = tracker.track(frame)
        yield Sighting(frame.stamp, flow, cold, reason=None if flow else Reason.FROZEN)


def locate(sightings: Iterable[Sighting], localizer: Localizer) -> Iterator[Sighting]:
    for sighting in sightings:
        if sighting.cold:
            localizer.forget()
        if sighting.flow:
            sighting = replace(sighting, fix=localizer.locate(sighting.flow), reason=localizer.reason)
        yield replace(sighting, lens=localizer.lens)


def measure(
    sightings: Iterable[Sighting], odometer: "RelativeEstimator", wheels: RecordedWheels | None = None
) -> Iterator[Inputs]:
    for each in sightings:
        motion = odometer.advance(each.flow) if each.flow else odometer.hold(each.stamp)
        yield Inputs(each.stamp, each.fix, motion, wheels.at(each.stamp) if wheels else None, each.reason)


def flows(drive: Drive, frames: Iterable[Frame] | None = None) -> Iterator[Flow]:
    return (sighting.flow for sighting in track(drive, frames) if sighting.flow)


def _sightings(site: Path, drive: Drive, source: AbsoluteSettings | Trajectory) -> Iterator[Sighting]:
    tracked = prefetched(track(drive))
    if isinstance(source, Trajectory):
        fixes = fixes_by_frame(source, drive)
        yield from (replace(sighting, fix=fixes.get(sighting.stamp)) for sighting in tracked)
    else:
        yield from locate(tracked, load_localizer(site, source))
