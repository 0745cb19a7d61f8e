"""Describe a drive, a Site or a model."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from posefusion_ros.cli.drive_options import add_drive_options, drive_from
from posefusion_ros.errors import PosefusionError


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "path", type=Path, metavar="PATH", help="A bag or dataset folder, a Site's folder, or a model's .pt file."
    )
    add_drive_options(parser)


def run(arguments: Namespace) -> None:
    path = arguments.path
    if not path.exists():
        raise PosefusionError(f"{path} does not exist; give the path of a drive, a Site or a model")
    if (path / "site.json").exists():
        from posefusion_ros.mapping.site import load_site

        print(load_site(path).describe())
    elif path.suffix == ".pt":
        from posefusion_ros.networks.model_file import describe_model

        print(describe_model(path))
    else:
        from posefusion_ros.drives.description import describe_drive

        print(describe_drive(drive_from(arguments, path)))
