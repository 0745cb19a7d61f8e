"""Build a Site from drives or a COLMAP model, or bring one up to date."""

import shutil
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from posefusion_ros.cli.drive_options import add_drive_options, drive_from
from posefusion_ros.cli.options import add_settings, read_settings
from posefusion_ros.errors import PosefusionError
from posefusion_ros.files import staged
from posefusion_ros.settings.mapping import SCALE_OPTIONS, MapSettings, ScaleSettings

if TYPE_CHECKING:
    from posefusion_ros.drives.drive import Drive
    from posefusion_ros.mapping.site import Site
    from posefusion_ros.mapping.survey import Workspace

NEEDS = {"study": "tune", "held_back": "tune", "images": "colmap", "in_metres": "colmap"}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("drives", metavar="DRIVE", type=Path, nargs="*", help="Bags or dataset folders of one site.")
    parser.add_argument("--out", metavar="SITE", type=Path, required=True, help="The new Site's folder.")
    parser.add_argument("--no-check", action="store_true", help="Map even if a drive's images seem to contradict its poses.")
    ways = parser.add_mutually_exclusive_group()
    ways.add_argument("--update", metavar="SITE", type=Path, help="Start from this Site, which is left as it is.")
    ways.add_argument("--tune", metavar="TRIALS", type=int, help="Search the settings until this many trials are done, then map.")
    ways.add_argument("--colmap", metavar="MODEL", type=Path, help="Map a COLMAP model in place of drives.")
    parser.add_argument("--study", help="The file or database URL that keeps --tune's trials. Default: SITE.study.")
    parser.add_argument("--held-back", metavar="DRIVE", type=Path, action="append", help="Score the trials on this drive.")
    parser.add_argument("--images", metavar="FOLDER", type=Path, help="The COLMAP model's images, if not in images/ beside it.")
    parser.add_argument("--in-metres", action="store_true", help="The COLMAP model is in metres already; keep its frame.")
    add_settings(parser, ScaleSettings, MapSettings)
    add_drive_options(parser)


def run(arguments: Namespace) -> None:
    from posefusion_ros.mapping.survey import Workspace

    settings, scale = read_settings(arguments, MapSettings), read_settings(arguments, ScaleSettings)
    _check_options(arguments, settings, scale)
    drives = [drive_from(arguments, path) for path in arguments.drives]
    with staged(arguments.out) as draft:
        site, notes = _build(arguments, drives, settings, scale, Workspace(progress=True, folder=draft.parent))
        site.save(draft)
        if arguments.update and (arguments.update / "models").is_dir():
            shutil.copytree(arguments.update / "models", draft / "models")
    print(*notes, site.describe(), f"Wrote {arguments.out}", sep="\n")


def _check_options(arguments: Namespace, settings: MapSettings, scale: ScaleSettings) -> None:
    for option, needed in NEEDS.items():
        if getattr(arguments, option) and not getattr(arguments, needed):
            raise PosefusionError(f"--{option.replace('_', '-')} has no effect alone; give --{needed} too")
    if bool(arguments.drives) == bool(arguments.colmap):
        raise PosefusionError("there must be one thing to map; give either drives or --colmap")
    if arguments.tune is not None and arguments.tune < 1:
        raise PosefusionError(f"--tune is {arguments.tune}; give one trial or more")
    if scale.given and (arguments.update or arguments.tune):
        raise PosefusionError(
            f"--update takes its scale from the Site, and --tune from reference poses; leave out {SCALE_OPTIONS}"
        )
    if scale.given and settings.fixed_references:
        raise PosefusionError(f"with {SCALE_OPTIONS} the poses come from the images; leave out --fixed-references")
    if arguments.colmap and scale.given == arguments.in_metres:
        raise PosefusionError("a COLMAP model has no unit; give one of --in-metres, --camera-height and --positions")


def _build(
    arguments: Namespace, drives: list["Drive"], settings: MapSettings, scale: ScaleSettings, workspace: "Workspace"
) -> tuple["Site", list[str]]:
    """The Site, and what to tell the user about it."""
    from posefusion_ros.drives.checks import check_drive
    from posefusion_ros.mapping.builder import map_drives
    from posefusion_ros.mapping.site import load_site

    if arguments.colmap:
        from posefusion_ros.mapping.exchange.colmap_import import import_model

        return import_model(arguments.colmap, arguments.images, settings, scale if scale.given else None, workspace), []
    if scale.given:
        # Reference poses are not read, so they are not checked either.
        from posefusion_ros.mapping.unposed.builder import build_unposed_site

        return build_unposed_site(drives, settings, scale, workspace), []
    old = load_site(arguments.update) if arguments.update else None
    for drive in drives:
        if not old:
            _require_reference(drive)
        if not arguments.no_check:
            check_drive(drive)
    if old:
        from posefusion_ros.upkeep.updating import update_site

        site, summary = update_site(old, drives, settings, workspace)
        return site, [summary]
    if arguments.tune:
        from posefusion_ros.upkeep.tuning import as_options, tune

        others, study = (
            [drive_from(arguments, path) for path in arguments.held_back or []],
            arguments.study or f"{arguments.out}.study",
        )
        settings = tune(drives, others, settings, arguments.tune, study, workspace, lambda line: print(line, flush=True))
        print(f"Mapping with {as_options(settings) or 'the defaults'}")
    return map_drives(drives, settings, workspace)


def _require_reference(drive: "Drive") -> None:
    from posefusion_ros.drives.drive import NoReferenceError

    try:
        drive.reference()
    except NoReferenceError as error:
        raise PosefusionError(f"{error}; or map from its images alone, with {SCALE_OPTIONS}") from error
