"""What the other two estimators output on frames that the map has not seen."""

import logging
import shlex
from collections.abc import Collection, Iterable, Iterator
from itertools import groupby
from pathlib import Path

import numpy as np
from tqdm import tqdm

from posefusion_ros.absolute.localizer import MapLocalizer
from posefusion_ros.absolute.methods import Localizer, load_localizer
from posefusion_ros.drives.drive import Drive, Frame
from posefusion_ros.estimates import SECOND
from posefusion_ros.geometry.pose import Array, separation
from posefusion_ros.geometry.trajectory import Trajectory
from posefusion_ros.mapping.builder import build_site
from posefusion_ros.mapping.keyframes import posed_frames
from posefusion_ros.mapping.site import Site, load_site
from posefusion_ros.networks.model_file import find_model, read_description
from posefusion_ros.pipeline import locate, measure, track
from posefusion_ros.relative.estimator import RelativeEstimator
from posefusion_ros.settings import AbsoluteSettings, MapSettings, RelativeSettings
from posefusion_ros.training.fusion.variants import Recording, Sample

STRETCH = 4 * SECOND


def record_estimates(localizer: Localizer, odometer: RelativeEstimator, drive: Drive) -> list[Sample]:
    route = posed_frames(drive)
    poses = dict(zip(route.stamps.tolist(), route.poses, strict=True))
    # A repeated image is no step to learn from.
    new = (each for each in track(drive, drive.frames(poses.keys())) if each.flow and not each.flow.repeated)
    frames = measure(locate(new, localizer), odometer)
    return [Sample(each.absolute, each.relative, poses[each.stamp]) for each in frames if each.relative]


def simulated_recordings(numbers: Iterable[int], cache: Path) -> list[Recording]:
    from posefusion_ros.training.curriculum import make_lesson

    recordings: list[Recording] = []
    for number in tqdm(numbers, "Simulated sites", unit="", disable=None):
        lesson = make_lesson(number, cache)
        site = lesson.site()
        for drive in lesson.drives():
            odometer = RelativeEstimator(RelativeSettings(), lesson.folder / "site")
            recordings.append(record_estimates(MapLocalizer(site, AbsoluteSettings()), odometer, drive))
    return recordings


def unseen_recordings(folder: Path, drive: Drive, absolute: str = "sfm") -> list[Recording]:
    """The map's own survey has errors that are too small. So every other stretch of it is localized in a map of the rest."""
    settings, odometer = AbsoluteSettings(absolute=absolute), RelativeEstimator(RelativeSettings(), folder)
    if absolute == "sfm" and is_survey(site := load_site(folder), drive):
        half = HalfDrive(drive)
        samples = record_estimates(MapLocalizer(build_site([half], MapSettings(feature=site.feature)), settings), odometer, drive)
        return [list(part) for mapped, part in groupby(samples, lambda sample: half.holds(sample.motion.stamp)) if not mapped]
    localizer = load_localizer(folder, settings)
    if absolute == "apr" and drive.path.name in shlex.split(read_description(find_model("apr", "", folder))["command"]):
        logging.warning(f"APR learned from a drive named {drive.path.name}; if it is this one, fusion will trust APR too much")
    return [record_estimates(localizer, odometer, drive)]


def is_survey(site: Site, drive: Drive) -> bool:
    if site.stamps is None:
        return bool(np.isin(site.keyframes[:, 0, 3], posed_frames(drive).poses[:, 0, 3]).sum() >= 3)
    poses, known = posed_frames(drive).at(site.stamps, max_gap=0)
    # Simulated drives share their stamps, and mapping may have refined the poses.
    return bool(known.sum() >= 3 and np.median(separation(poses, site.keyframes)[0][known]) < 0.02 * site.depth)


class HalfDrive(Drive):
    def __init__(self, whole: Drive) -> None:
        self.path, self.camera, self._whole, stamps = whole.path, whole.camera, whole, whole.stamps()
        self._start, self._stretch = stamps[0], min(STRETCH, (stamps[-1] - stamps[0]) // 4)
        self._stamps = np.array([stamp for stamp in stamps if self.holds(stamp)])

    def holds(self, stamp: int) -> bool:
        return bool((stamp - self._start) // self._stretch % 2 == 0)

    def __len__(self) -> int:
        return len(self._stamps)

    def stamps(self) -> Array:
        return self._stamps

    def frames(self, only: Collection[int] | None = None) -> Iterator[Frame]:
        return self._whole.frames(set(self._stamps.tolist()) if only is None else only)

    def reference(self) -> Trajectory:
        return self._whole.reference()
