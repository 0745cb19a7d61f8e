"""Offline localization: the three estimators that the nodes wrap, in one loop."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from posefusion_ros.absolute.methods import load_localizer
from posefusion_ros.absolute.recorded import fixes_by_frame
from posefusion_ros.drives.drive import Drive
from posefusion_ros.estimates import Fix, Fused, Motion
from posefusion_ros.geometry.trajectory import Trajectory
from posefusion_ros.processes import forked
from posefusion_ros.settings import AbsoluteSettings, FusionSettings, RelativeSettings
from posefusion_ros.threads import prefetched
from posefusion_ros.vision.flow import Flow, FlowTracker

FRAMES_AHEAD = 400


@dataclass(frozen=True)
class Located:
    absolute: Fix | None
    relative: Motion
    fused: Fused


def localize(
    site: Path,
    drive: Drive,
    absolute: AbsoluteSettings | Trajectory | None = None,
    relative: RelativeSettings | None = None,
    fusion: FusionSettings | None = None,
    fork: bool = False,
) -> Iterator[Located]:
    """One result for each frame that is not a frozen repeat. `absolute` may be another system's poses, with the images' stamps.

    With `fork`, the images are worked on in a child process. That is faster, and safe only in a program with no threads yet.
    """
    sightings = partial(_sightings, site, drive, AbsoluteSettings() if absolute is None else absolute)
    with forked(sightings, FRAMES_AHEAD) if fork else nullcontext(sightings()) as sighted:
        # The child is under way while torch loads.
        from posefusion_ros.fusion.offline import fuse_drive
        from posefusion_ros.relative.estimator import RelativeEstimator

        odometer = RelativeEstimator(relative or RelativeSettings(), site)
        estimates = ((fix, odometer.advance(flow)) for flow, fix in sighted)
        yield from (Located(*frame) for frame in fuse_drive(fusion or FusionSettings(), site, estimates))


def _sightings(site: Path, drive: Drive, source: AbsoluteSettings | Trajectory) -> Iterator[tuple[Flow, Fix | None]]:
    # The nodes each track the flow for themselves; it depends on the images alone, so here it is shared.
    flows = prefetched(filter(None, map(FlowTracker(drive.camera).track, drive.frames())))
    if isinstance(source, Trajectory):
        fixes = fixes_by_frame(source, drive)
        yield from ((flow, fixes.get(flow.stamp)) for flow in flows)
        return
    localizer = load_localizer(site, source)
    for flow in flows:
        if not drive.is_sequence:
            localizer.forget()
        yield flow, localizer.locate(flow)
