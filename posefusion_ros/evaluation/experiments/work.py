"""The steps of an experiment. Each makes the file or folder `out`; torch is loaded only by those that need it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from posefusion_ros.drives.drive import Drive
from posefusion_ros.drives.opening import open_drive
from posefusion_ros.estimates import Fix
from posefusion_ros.evaluation.experiments import records
from posefusion_ros.evaluation.experiments.conditions import condition_of
from posefusion_ros.evaluation.experiments.methods import AddedNoise
from posefusion_ros.evaluation.metrics import measure
from posefusion_ros.files import staged
from posefusion_ros.geometry.pose import from_step
from posefusion_ros.geometry.trajectory import Trajectory
from posefusion_ros.mapping.keyframes import posed_frames
from posefusion_ros.pipeline import flows
from posefusion_ros.relative.segments import segment_errors
from posefusion_ros.settings import AbsoluteSettings, FusionSettings, MapSettings, RelativeSettings, TrainSettings
from posefusion_ros.settings.drives import DriveOptions
from posefusion_ros.settings.fusion_training import FusionTrainSettings
from posefusion_ros.simulation.scenario import Scenario
from posefusion_ros.vision.flow import Flow


class Footage(NamedTuple):
    path: Path
    options: DriveOptions = DriveOptions()
    checksum: str = ""
    half: bool = False
    """Only every other stretch of the drive."""

    def open(self) -> Drive:
        drive = open_drive(self.path, self.options)
        if not self.half:
            return drive
        from posefusion_ros.training.fusion.recording import HalfDrive

        return HalfDrive(drive)

    def flows(self) -> Iterator[Flow]:
        return flows(self.open())


class Estimates(NamedTuple):
    """The files of one drive's results."""

    truth: Path
    fixes: Path
    motions: Path


def drive(out: Path, scenario: Scenario) -> None:
    from posefusion_ros.simulation.drive import SimulatedDrive
    from posefusion_ros.simulation.recording import write_tum

    write_tum(SimulatedDrive(scenario), out)


def truth(out: Path, footage: Footage) -> None:
    route, conditions = posed_frames(footage.open()), {flow.stamp: condition_of(flow) for flow in footage.flows()}
    seen = np.isin(route.stamps, list(conditions))
    stamps = route.stamps[seen]
    records.save_arrays(out, stamps=stamps, poses=route.poses[seen], conditions=[conditions[stamp] for stamp in stamps.tolist()])


def site(out: Path, footage: Footage, settings: MapSettings) -> None:
    from posefusion_ros.mapping.builder import build_site

    with staged(out) as draft:
        build_site([footage.open()], settings).save(draft)


def model(out: Path, footages: tuple[Footage, ...], settings: TrainSettings, start: Path | None) -> None:
    from posefusion_ros.training.trainer import train

    train(replace(settings, start_from=str(start)) if start else settings, [footage.open() for footage in footages], out)


def fixes(out: Path, footage: Footage, settings: AbsoluteSettings, made: Path | None) -> None:
    """`made` is the Site or the APR model."""
    from posefusion_ros.absolute.methods import load_localizer

    if made and settings.absolute == "apr":
        settings = replace(settings, apr_model=str(made))
    records.save_fixes(out, list(filter(None, map(load_localizer(made or Path(), settings).locate, footage.flows()))))


def coarsened(out: Path, found: Path, noise: AddedNoise) -> None:
    from posefusion_ros.training.fusion.variants import lasting_noise

    fine = records.load_fixes(found).values()
    # Each drive has noise of its own, and the same in every run.
    random = np.random.default_rng([abs(int(1e3 * fix.map_from_camera[0, 3])) for fix in fine][:3])
    deviations = np.repeat([noise.noise_metres, np.radians(noise.noise_degrees)], 3)
    pairs = zip(fine, lasting_noise(len(fine), noise.noise_memory, random) * deviations, strict=True)
    records.save_fixes(out, [Fix(fix.stamp, fix.map_from_camera @ from_step(step)) for fix, step in pairs])


def motions(out: Path, footage: Footage, settings: RelativeSettings, trained: Path | None, mapped: Path | None) -> None:
    from posefusion_ros.relative.estimator import RelativeEstimator

    odometer = RelativeEstimator(replace(settings, relative_model=str(trained)) if trained else settings, mapped)
    records.save_motions(out, list(map(odometer.advance, footage.flows())))


def fuser(out: Path, estimates: Estimates, settings: FusionTrainSettings, learned: Footage | None) -> None:
    """Frames of `learned` are left out: the other two estimators have seen them."""
    from posefusion_ros.training.fusion.course import fit_fusion
    from posefusion_ros.training.fusion.variants import Sample

    true, fixed = records.load_arrays(estimates.truth), records.load_fixes(estimates.fixes)
    poses = dict(zip(true["stamps"].tolist(), true["poses"], strict=True))
    unseen = poses.keys() - (learned.open().stamps().tolist() if learned else [])
    stretches = groupby(records.load_motions(estimates.motions), lambda motion: motion.stamp in unseen)
    runs = [[Sample(fixed.get(motion.stamp), motion, poses[motion.stamp]) for motion in run] for kept, run in stretches if kept]
    fit_fusion(runs, out, settings)


def errors(out: Path, estimates: Estimates, settings: FusionSettings, trained: Path | None) -> None:
    from posefusion_ros.fusion.offline import fuse_drive
    from posefusion_ros.networks.model_file import count_parameters, find_model
    from posefusion_ros.settings.fusion import model_stem

    true, fixed = records.load_arrays(estimates.truth), records.load_fixes(estimates.fixes)
    moved = records.load_motions(estimates.motions)
    settings = replace(settings, fusion_model=str(trained)) if trained else settings
    answers = fuse_drive(settings, None, ((fixed.get(motion.stamp), motion) for motion in moved))
    file = find_model(model_stem(settings.model_name), settings.fusion_model, None)

    def measured(found: Iterator[Fix | None]) -> list[np.ndarray]:
        result = measure(true["stamps"], true["poses"], Trajectory.of((fix.stamp, fix.map_from_camera) for fix in found if fix))
        return [result.metres, result.degrees]

    scored = set(true["stamps"].tolist())
    records.save_arrays(
        out,
        absolute=measured(iter(fixed.values())),
        fused=measured(fused.fix for _, _, fused in answers),
        relative=segment_errors([motion for motion in moved if motion.stamp in scored], true["poses"]),
        parameters=0 if settings.fusion == "none" else count_parameters(file),
    )
