"""Localize a drive through the three live nodes, at its recorded rate."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from posefusion_ros.cli.drive_options import add_drive_options
from posefusion_ros.cli.options import add_settings, read_settings
from posefusion_ros.settings import AbsoluteSettings, FusionSettings, RelativeSettings
from posefusion_ros.settings.drives import DriveOptions
from posefusion_ros.settings.nodes import PairingSettings, PlayerSettings


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("site", metavar="SITE", type=Path, help="The folder that `posefusion map` made.")
    parser.add_argument("drive", metavar="DRIVE", type=Path, help="A bag, a dataset folder or a video.")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="TUM trajectory of the fused poses.")
    parser.add_argument("--absolute-out", type=Path, metavar="FILE", help="The same for the absolute poses.")
    parser.add_argument("--reasons-out", type=Path, metavar="FILE", help="Why each frame with no pose has none.")
    parser.add_argument("--stats", type=Path, metavar="FILE", help="The printed figures as JSON.")
    parser.add_argument(
        "--loop-minutes",
        type=float,
        default=0.0,
        metavar="N",
        help="Play whole laps for at least N minutes. --out gets the first lap, and the folder FILE.laps gets them all.",
    )
    parser.add_argument("--overwrite", action="store_true", help="Replace earlier files, once the new ones are complete.")
    parser.add_argument("--no-isolation", action="store_true", help="Use this shell's ROS domain and network, to watch in rviz.")
    add_settings(parser, AbsoluteSettings, RelativeSettings, FusionSettings, PairingSettings)
    add_drive_options(parser)


def run(arguments: Namespace) -> None:
    from posefusion_ros.evaluation.replay.session import Replay, run_replay, summary

    replay = Replay(
        arguments.site,
        arguments.drive,
        arguments.out,
        arguments.absolute_out,
        arguments.stats,
        PlayerSettings(loop_minutes=arguments.loop_minutes).loop_minutes,
        isolated=not arguments.no_isolation,
        drive_options=read_settings(arguments, DriveOptions),
        absolute=read_settings(arguments, AbsoluteSettings),
        relative=read_settings(arguments, RelativeSettings),
        fusion=read_settings(arguments, FusionSettings),
        pairing=read_settings(arguments, PairingSettings),
        overwrite=arguments.overwrite,
        reasons_out=arguments.reasons_out,
    )
    print(summary(run_replay(replay)))
