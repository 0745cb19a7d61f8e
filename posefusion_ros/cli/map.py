"""Build a Site from drives with reference poses."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from posefusion_ros.cli.drive_options import add_drive_options, drive_from
from posefusion_ros.cli.options import add_settings, read_settings
from posefusion_ros.files import staged
from posefusion_ros.settings import MapSettings


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("drives", metavar="DRIVE", type=Path, nargs="+", help="Bags or TUM folders that share one map frame.")
    parser.add_argument("--out", metavar="SITE", type=Path, required=True, help="The new Site's folder.")
    add_settings(parser, MapSettings)
    add_drive_options(parser)


def run(arguments: Namespace) -> None:
    from posefusion_ros.mapping.builder import build_site

    settings = read_settings(arguments, MapSettings)
    drives = [drive_from(arguments, path) for path in arguments.drives]
    with staged(arguments.out) as draft:
        site = build_site(drives, settings, progress=True)
        site.save(draft)
    print(f"{site.describe()}\nWrote {arguments.out}")
