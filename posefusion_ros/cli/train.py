"""Fine-tune a model on drives with reference poses or, with no drive, train one on simulated sites."""

import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path

from posefusion_ros.cli.drive_options import add_drive_options, drive_from
from posefusion_ros.cli.options import add_settings, read_settings
from posefusion_ros.errors import PosefusionError
from posefusion_ros.files import site_model_path, staged
from posefusion_ros.settings import TrainSettings


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("kind", choices=("rpr", "fusion"))
    parser.add_argument(
        "drives", metavar="DRIVE", type=Path, nargs="*", help="For fusion, not the drives that the Site was mapped from."
    )
    parser.add_argument("--site", type=Path, help="The Site that the drives are in. It takes the model, unless --out is given.")
    parser.add_argument("--out", metavar="FILE", type=Path, help="The model's file.")
    parser.add_argument("--overwrite", action="store_true", help="Replace an existing model once the new one is complete.")
    parser.add_argument("--cache", metavar="FOLDER", type=Path, help="Keep the simulated drives and Sites here for the next run.")
    add_settings(parser, TrainSettings)
    add_drive_options(parser)


def run(arguments: Namespace) -> None:
    from posefusion_ros.mapping.site import load_site
    from posefusion_ros.training.trainer import train

    if arguments.site:
        load_site(arguments.site)
    elif not arguments.out:
        raise PosefusionError("the model has nowhere to go; give --site or --out")
    out, settings = arguments.out or site_model_path(arguments.site, arguments.kind), read_settings(arguments, TrainSettings)
    drives = [drive_from(arguments, path) for path in arguments.drives]
    with staged(out, arguments.overwrite) as draft, tempfile.TemporaryDirectory() as scratch:
        train(arguments.kind, drives, arguments.site, draft, settings, arguments.cache or Path(scratch))
    print(f"Wrote {out}")
