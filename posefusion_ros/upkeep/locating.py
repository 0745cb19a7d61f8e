"""Localizing in a Site that is still in memory, as updating and tuning do."""

from collections.abc import Collection, Iterable

from posefusion_ros.absolute.localizer import MapLocalizer
from posefusion_ros.drives.drive import Drive, Frame
from posefusion_ros.geometry.trajectory import Trajectory
from posefusion_ros.mapping.site import Site
from posefusion_ros.settings import AbsoluteSettings
from posefusion_ros.vision.flow import FlowTracker


def locate(site: Site, drive: Drive, frames: Iterable[Frame], cold_starts: Collection[int] = ()) -> Trajectory:
    """The poses of those frames that get one. All that went before is forgotten at the stamps in `cold_starts`."""
    localizer, tracker, poses = MapLocalizer(site, AbsoluteSettings()), FlowTracker(drive.camera), []
    for frame in frames:
        if frame.stamp in cold_starts or not drive.is_sequence:
            localizer.forget()
            tracker = FlowTracker(drive.camera)
        if (flow := tracker.track(frame)) and (fix := localizer.locate(flow)):
            poses.append((frame.stamp, fix.map_from_camera))
    return Trajectory.of(poses)
