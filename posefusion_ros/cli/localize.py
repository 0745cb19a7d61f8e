"""Localize a drive offline, without ROS, into a TUM trajectory."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from posefusion_ros.cli.drive_options import add_drive_options, drive_from
from posefusion_ros.cli.options import add_settings, read_settings
from posefusion_ros.errors import PosefusionError
from posefusion_ros.files import all_staged
from posefusion_ros.settings import AbsoluteSettings, FusionSettings, RelativeSettings


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("site", metavar="SITE", type=Path, help="The folder that `posefusion map` made.")
    parser.add_argument("drive", metavar="DRIVE", type=Path, help="A bag, a dataset folder or a video.")
    parser.add_argument("--out", metavar="FILE", type=Path, required=True, help="The fused trajectory.")
    parser.add_argument("--absolute-out", metavar="FILE", type=Path, help="Also write the absolute poses.")
    parser.add_argument("--reasons-out", metavar="FILE", type=Path, help="Also write why each frame with no pose has none.")
    parser.add_argument("--calibration-out", metavar="FILE", type=Path, help="Also write the calibration that the drive shows.")
    parser.add_argument("--absolute-in", metavar="FILE", type=Path, help="Fuse another system's poses instead of finding them.")
    parser.add_argument("--overwrite", action="store_true", help="Replace earlier files, once the new ones are complete.")
    add_settings(parser, AbsoluteSettings, RelativeSettings, FusionSettings)
    add_drive_options(parser)


def run(arguments: Namespace) -> None:
    import cv2
    from tqdm import tqdm

    from posefusion_ros.absolute.lens import Lens
    from posefusion_ros.drives.calibration import write_calibration
    from posefusion_ros.drives.reasons_file import counted, describe_counts, write_reasons
    from posefusion_ros.drives.trajectory_file import read_trajectory, write_trajectory
    from posefusion_ros.estimates import Reason
    from posefusion_ros.geometry.pose import Pose
    from posefusion_ros.geometry.trajectory import Trajectory
    from posefusion_ros.pipeline import localize
    from posefusion_ros.processes import CAN_FORK

    # The pipeline fills two cores by itself, and other threads would not survive its fork.
    cv2.setNumThreads(1)
    tqdm.monitor_interval = 0
    if arguments.calibration_out and arguments.absolute_in:
        raise PosefusionError("--calibration-out needs this package's own absolute poses; leave out --absolute-in")
    drive = drive_from(arguments, arguments.drive)
    if arguments.odometry_topic:
        drive.wheel_odometry()  # Odometry that was asked for by name must be readable; any other only draws a warning.
    absolute = read_trajectory(arguments.absolute_in) if arguments.absolute_in else read_settings(arguments, AbsoluteSettings)
    settings = read_settings(arguments, RelativeSettings), read_settings(arguments, FusionSettings)
    poses: dict[str, dict[int, Pose]] = {"fused": {}, "absolute": {}}
    reasons: dict[int, Reason] = {}
    targets = {"fused": arguments.out, "absolute": arguments.absolute_out, "reasons": arguments.reasons_out}
    if arguments.calibration_out and arguments.calibration_out.resolve() in {path.resolve() for path in targets.values() if path}:
        raise PosefusionError("two outputs have the same path; give each its own")
    lens = Lens()
    # A lens that stays unknown must not cost the trajectory, so its file is staged around the others.
    with all_staged({"calibration": arguments.calibration_out}, arguments.overwrite) as calibration:
        with all_staged(targets, arguments.overwrite) as drafts:
            results = localize(arguments.site, drive, absolute, *settings, fork=CAN_FORK)
            for found in tqdm(results, "Localizing", len(drive), unit=" frames", disable=None, leave=False):
                for name, fix in (("fused", found.fused.fix), ("absolute", found.absolute)):
                    if fix:  # Not the whole fix: over a long drive its inlier pixels would outweigh everything else.
                        poses[name][fix.stamp] = fix.map_from_camera
                lens = found.lens or lens
                if found.fused.reason:
                    reasons[found.stamp] = found.fused.reason
            for name in poses.keys() & drafts:
                write_trajectory(drafts[name], Trajectory.of(poses[name].items()))
            if "reasons" in drafts:
                write_reasons(drafts["reasons"], reasons)
        if reasons:
            print(describe_counts(counted(reasons)))
        print(f"{len(poses['fused'])} of {len(drive)} frames have a pose. Wrote {arguments.out}")
        if calibration:
            write_calibration(calibration["calibration"], lens.calibration(drive.camera))
        elif abs(error := lens.figures()["focal_error_percent"]) > 1:
            print(f"The calibration's focal length is {error:+.1f}% off. The poses allow for that; --calibration-out saves it.")
