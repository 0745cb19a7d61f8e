"""The options of every command that reads a drive."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from posefusion_ros.cli.options import add_settings, read_settings
from posefusion_ros.settings.drives import DriveOptions

if TYPE_CHECKING:
    from posefusion_ros.drives.drive import Drive


def add_drive_options(parser: ArgumentParser) -> None:
    add_settings(parser, DriveOptions, title="reading a drive (seldom needed; an error names the one to give)")


def drive_from(arguments: Namespace, path: Path, needs_camera: bool = True) -> "Drive":
    from posefusion_ros.drives.opening import open_drive

    return open_drive(path, read_settings(arguments, DriveOptions), needs_camera)
