"""Write a trajectory, or a drive's reference poses, as TUM, KITTI, CSV or a bag."""

import re
from argparse import ArgumentParser, Namespace
from pathlib import Path

from posefusion_ros.cli.drive_options import add_drive_options, drive_from
from posefusion_ros.cli.options import read_settings
from posefusion_ros.errors import PosefusionError
from posefusion_ros.files import staged
from posefusion_ros.settings.drives import DriveOptions

FORMAT_BY_SUFFIX = {".txt": "tum", ".tum": "tum", ".csv": "csv", ".kitti": "kitti"}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="SOURCE", help="A table of poses with times, or a drive.")
    parser.add_argument("--out", type=Path, metavar="FILE", required=True, help="The file to write, or a bag's folder.")
    parser.add_argument("--format", choices=("tum", "kitti", "csv", "bag"), help="Default: by the ending, .txt, .kitti or .csv.")
    parser.add_argument("--names", type=Path, metavar="DRIVE", help="In a CSV, add the name of this drive's image to each row.")
    parser.add_argument("--topic", default="/camera_pose", help="A bag's PoseStamped topic. Default: %(default)s.")
    parser.add_argument("--overwrite", action="store_true", help="Replace an earlier file.")
    add_drive_options(parser)


def run(arguments: Namespace) -> None:
    from posefusion_ros.drives import trajectory_export
    from posefusion_ros.drives.opening import is_drive
    from posefusion_ros.drives.reference_options import on_image_clock, read_camera_poses
    from posefusion_ros.drives.trajectory_file import write_trajectory

    out, source, options = arguments.out, arguments.source, read_settings(arguments, DriveOptions)
    kind = arguments.format or FORMAT_BY_SUFFIX.get(out.suffix.lower())
    if not kind:
        raise PosefusionError(f"the name {out} does not tell the format; give --format tum, kitti, csv or bag")
    if arguments.names and kind != "csv":
        raise PosefusionError(f"the {kind} format has no place for --names; write a .csv")
    if not re.fullmatch(r"(/[A-Za-z_]\w*)+", topic := "/" + arguments.topic.lstrip("/"), re.ASCII):
        raise PosefusionError(f"--topic is {arguments.topic!r}; give a ROS topic name, such as /camera_pose")
    with staged(out, arguments.overwrite and kind != "bag") as draft:
        if source.is_dir() or is_drive(source):
            trajectory = drive_from(arguments, source, needs_camera=False).reference()
        else:
            options.warn_unused(source, "poses", "pose_frame", "pose_topic")
            trajectory = on_image_clock(read_camera_poses(source, options), options)
        if kind == "tum":
            write_trajectory(draft, trajectory)
        elif kind == "csv":
            named = drive_from(arguments, arguments.names, needs_camera=False) if arguments.names else None
            trajectory_export.write_csv(draft, trajectory, None if named is None else named.images)
        elif kind == "bag":
            trajectory_export.write_pose_bag(draft, trajectory, topic, options.map_frame)
        else:
            times = out.with_name(f"{out.stem}.times.txt")
            with staged(times, arguments.overwrite) as times_draft:
                trajectory_export.write_kitti(draft, times_draft, trajectory)
    print(f"Wrote {len(trajectory)} poses to {out}" + (f", and their times to {times}" if kind == "kitti" else ""))
