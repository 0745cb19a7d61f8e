"""Render a drive through a seeded warehouse, to a TUM folder or a bag."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from posefusion_ros.cli.options import add_settings, read_settings
from posefusion_ros.errors import PosefusionError
from posefusion_ros.simulation.scenario import BagSettings, Scenario


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="DRIVE", help="The folder to make.")
    parser.add_argument("--format", choices=("tum", "bag"), default="tum", help="What to write. Default: %(default)s.")
    add_settings(parser, BagSettings, Scenario)


def run(arguments: Namespace) -> None:
    scenario, bag_settings = read_settings(arguments, Scenario), read_settings(arguments, BagSettings)
    if arguments.format != "bag" and bag_settings != BagSettings():
        raise PosefusionError("--storage and --images apply to bags; add --format bag")

    from posefusion_ros.simulation.drive import SimulatedDrive
    from posefusion_ros.simulation.recording import write_bag, write_tum

    drive = SimulatedDrive(scenario)
    if arguments.format == "bag":
        write_bag(drive, arguments.out, bag_settings)
    else:
        write_tum(drive, arguments.out)
    scene = drive.scene
    print(f"Wrote {len(drive)} simulated frames ({scenario.layout}, {scene.length:.1f} x {scene.width:.1f} m) to {arguments.out}")
