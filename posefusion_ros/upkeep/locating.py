"""Localizing in a Site that is still in memory, as updating and tuning do."""

from collections.abc import Collection, Iterable

from posefusion_ros import pipeline
from posefusion_ros.absolute.localizer import MapLocalizer
from posefusion_ros.drives.drive import Drive, Frame
from posefusion_ros.geometry.trajectory import Trajectory
from posefusion_ros.mapping.site import Site
from posefusion_ros.settings import AbsoluteSettings


def locate(site: Site, drive: Drive, frames: Iterable[Frame], cold_starts: Collection[int] = ()) -> Trajectory:
    """The poses of those frames that get one. All that went before is forgotten at the stamps in `cold_starts`."""
    sightings = pipeline.locate(pipeline.track(drive, frames, cold_starts), MapLocalizer(site, AbsoluteSettings()))
    return Trajectory.of((each.stamp, each.fix.map_from_camera) for each in sightings if each.fix)
