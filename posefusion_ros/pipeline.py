"""Offline localization: the three estimators that the nodes wrap, in one loop."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from posefusion_ros.absolute.localizer import MapLocalizer
from posefusion_ros.drives.drive import Drive, Frame
from posefusion_ros.estimates import Fix, Fused, Motion
from posefusion_ros.fusion.estimator import Fusion
from posefusion_ros.mapping.site import load_site
from posefusion_ros.relative.estimator import RelativeEstimator
from posefusion_ros.relative.flow import Flow, FlowTracker
from posefusion_ros.settings import AbsoluteSettings, FusionSettings, RelativeSettings
from posefusion_ros.threads import ahead


@dataclass(frozen=True)
class Located:
    absolute: Fix | None
    relative: Motion
    fused: Fused


def localize(
    site: Path,
    drive: Drive,
    absolute: AbsoluteSettings | None = None,
    relative: RelativeSettings | None = None,
    fusion: FusionSettings | None = None,
) -> Iterator[Located]:
    """One result for each frame that is not a frozen repeat, from past frames only."""
    localizer = MapLocalizer(load_site(site), absolute or AbsoluteSettings())
    odometer, fuser = RelativeEstimator(relative or RelativeSettings(), site), Fusion(fusion or FusionSettings(), site)
    tracker = FlowTracker(drive.camera)

    # The nodes each track the flow for themselves; it depends on the images alone, so here it is shared.
    def follow(frame: Frame) -> tuple[Flow, Motion] | None:
        flow = tracker.track(frame)
        return (flow, odometer.advance(flow)) if flow else None

    for flow, motion in filter(None, ahead(follow, drive.frames(), workers=1)):
        fix = localizer.locate(flow)
        yield Located(fix, motion, fuser.fuse(flow.stamp, fix, motion))
