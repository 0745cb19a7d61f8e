"""Draw a drive's dense optical flow as colour pictures, each beside its frame."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from posefusion_ros.cli.drive_options import add_drive_options, drive_from
from posefusion_ros.errors import PosefusionError
from posefusion_ros.files import staged


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("drive", metavar="DRIVE", type=Path)
    parser.add_argument("--out", metavar="FOLDER", type=Path, required=True, help="Takes a PNG file for each frame drawn.")
    parser.add_argument("--every", metavar="N", type=int, default=25, help="Draw every Nth frame. Default: %(default)s.")
    add_drive_options(parser)


def run(arguments: Namespace) -> None:
    from posefusion_ros.relative.lstm.flow_pictures import write_flow_pictures

    if arguments.every < 1:
        raise PosefusionError(f"every is {arguments.every}; give 1 or more")
    drive = drive_from(arguments, arguments.drive)
    with staged(arguments.out) as draft:
        count = write_flow_pictures(drive, arguments.every, draft)
    print(f"Wrote {count} pictures to {arguments.out}")
