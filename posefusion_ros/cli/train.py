"""Train a model on drives with reference poses, or on simulated sites."""

from argparse import SUPPRESS, ArgumentParser, Namespace
from dataclasses import fields
from pathlib import Path

from posefusion_ros.cli.drive_options import add_drive_options, drive_from
from posefusion_ros.cli.options import add_settings
from posefusion_ros.errors import PosefusionError
from posefusion_ros.files import site_model_path
from posefusion_ros.settings import TrainSettings
from posefusion_ros.settings.apr_training import AprTrainSettings
from posefusion_ros.settings.fusion_training import FusionTrainSettings
from posefusion_ros.settings.rpr_training import RprTrainSettings

KINDS = {group.kind: group for group in (AprTrainSettings, RprTrainSettings, FusionTrainSettings)}


def configure(parser: ArgumentParser) -> None:
    kinds = parser.add_subparsers(dest="kind", required=True)
    for kind, group in KINDS.items():
        epilog = f"A model's preset in config/train_{kind}.yaml comes before the defaults shown here."
        _configure_kind(kinds.add_parser(kind, help=group.__doc__, description=group.__doc__, epilog=epilog), group)


def _configure_kind(parser: ArgumentParser, group: type[TrainSettings]) -> None:
    parser.add_argument(
        "drives", metavar="DRIVE", type=Path, nargs="*", help="For fusion, not the drives that the Site was mapped from."
    )
    parser.add_argument("--site", type=Path, help="The Site that the drives are in. It takes the model, unless --out is given.")
    parser.add_argument("--out", metavar="FILE", type=Path, help="The model's file.")
    parser.add_argument("--overwrite", action="store_true", help="Replace an existing model once the new one is complete.")
    parser.add_argument(
        "--cache", metavar="FOLDER", type=Path, help="For temporary files; simulated sites stay for the next run."
    )
    parser.add_argument("--preset", metavar="FILE", type=Path, help="A YAML file of the settings below.")
    parser.add_argument("--curves", metavar="FOLDER", type=Path, help="Write the losses here for TensorBoard.")
    add_settings(parser, group)
    # Only the settings that were typed may override a preset.
    for action in parser._actions[-len(fields(group)) :]:
        action.help, action.default = str(action.help).replace("%(default)s", str(action.default)), SUPPRESS
    add_drive_options(parser)


def run(arguments: Namespace) -> None:
    group = KINDS[arguments.kind]
    typed = {declared.name: getattr(arguments, declared.name) for declared in fields(group) if declared.name in arguments}
    settings = group.preset(arguments.preset, **typed)
    if not (arguments.site or arguments.out):
        raise PosefusionError("the model has nowhere to go; give --site or --out")

    from posefusion_ros.mapping.site import load_site
    from posefusion_ros.networks.model_file import describe_model
    from posefusion_ros.training.team import rank
    from posefusion_ros.training.trainer import train

    # An APR model is all that a Site needs, and so starts one.
    if arguments.site and arguments.kind != "apr" and not site_model_path(arguments.site, "apr").exists():
        load_site(arguments.site)
    out = arguments.out or site_model_path(arguments.site, settings.stem)
    drives = [drive_from(arguments, path) for path in arguments.drives]
    progress = train(settings, drives, out, arguments.site, arguments.cache, arguments.overwrite, arguments.curves)
    if not rank():
        validation = f", validation loss {progress.validation:.4g}" if progress.validated else ""
        print(f"{describe_model(out)}\nTraining loss {progress.loss:.4g}{validation}. Wrote {out}")
