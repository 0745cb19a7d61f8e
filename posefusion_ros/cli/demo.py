"""Simulate a small warehouse, map it, and localize a second drive through the live nodes."""

from argparse import ArgumentParser, Namespace
from itertools import count
from pathlib import Path


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default=Path("demo"), help="Each run makes a folder in here. Default: %(default)s.")


def run(arguments: Namespace) -> None:
    from dataclasses import replace

    from posefusion_ros.absolute.localizer import MapLocalizer
    from posefusion_ros.drives.opening import open_drive
    from posefusion_ros.drives.trajectory_file import read_trajectory
    from posefusion_ros.evaluation.picture import write_picture
    from posefusion_ros.evaluation.replay.session import Replay, require_ros, run_replay, summary
    from posefusion_ros.evaluation.report import page_path, write_report
    from posefusion_ros.files import staged
    from posefusion_ros.mapping.builder import build_site
    from posefusion_ros.pipeline import locate, track
    from posefusion_ros.settings import AbsoluteSettings, MapSettings
    from posefusion_ros.simulation.drive import Scenario, SimulatedDrive
    from posefusion_ros.simulation.recording import write_tum

    require_ros()

    survey = Scenario(size=14.0, motion="survey", seconds=60.0, rate=6.0)
    later = replace(survey, drive_seed=2, motion="robot", seconds=20.0, rate=23.0, stock_changed=0.2, light=0.8, moving_objects=2)
    target = next(path for number in count(1) if not (path := arguments.out / f"run-{number}").exists())
    with staged(target) as folder:
        print("1/4 Simulating two drives through a warehouse; before the second, its stock and light change.", flush=True)
        write_tum(SimulatedDrive(survey), folder / "survey")
        write_tum(SimulatedDrive(later), folder / "drive")

        print("2/4 Mapping the first drive.", flush=True)
        site = build_site([open_drive(folder / "survey")], MapSettings(), progress=True)
        site.save(folder / "site")

        print("3/4 Replaying the second through the three nodes.", flush=True)
        files = {name: folder / f"{name}.txt" for name in ("fused", "absolute")}
        print(summary(run_replay(Replay(folder / "site", folder / "drive", files["fused"], files["absolute"]))))

    print("4/4 Comparing with the true poses.", flush=True)
    trajectories = {name: read_trajectory(target / file.name) for name, file in files.items()}
    drive = open_drive(target / "drive")
    report = write_report(target / "report", drive, trajectories, site.points)
    sightings = locate(track(drive), MapLocalizer(site, AbsoluteSettings()))
    image, inliers = next((each.flow.image, each.fix.inliers) for each in sightings if each.flow and each.fix)
    write_picture(target / "demo.jpg", image, inliers, report, site.points)
    print(report.summary())
    print(f"Report: {page_path(target / 'report').resolve()}\nPicture: {(target / 'demo.jpg').resolve()}")
