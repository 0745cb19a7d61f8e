"""Calibrate a camera from its images of a checkerboard."""

import re
from argparse import ArgumentParser, Namespace
from pathlib import Path

from posefusion_ros.errors import PosefusionError
from posefusion_ros.files import staged
from posefusion_ros.settings.drives import DriveOptions


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("images", type=Path, metavar="IMAGES", help="A folder of images, a video or a bag.")
    parser.add_argument("--out", type=Path, metavar="FILE", required=True, help="The ROS camera YAML to write.")
    parser.add_argument("--board", default="9x6", help="The inner corners, where four squares meet. Default: %(default)s.")
    parser.add_argument(
        "--model",
        default="plumb_bob",
        choices=("plumb_bob", "rational_polynomial", "equidistant"),
        help="For an ordinary lens, a wide one or a fisheye. Default: %(default)s.",
    )
    parser.add_argument("--image-topic", default="", help="The bag's image topic; needed only if it has several cameras.")
    parser.add_argument("--overwrite", action="store_true", help="Replace an earlier calibration.")


def run(arguments: Namespace) -> None:
    from posefusion_ros.drives.calibration import write_calibration
    from posefusion_ros.drives.checkerboard import calibrate
    from posefusion_ros.drives.opening import open_drive

    counts = re.fullmatch(r"\s*(\d{1,2})\s*[xX\u00d7,]\s*(\d{1,2})\s*", arguments.board)
    if not counts or min(map(int, counts.groups())) < 3:
        raise PosefusionError(f"--board is {arguments.board!r}; give the inner corners, 3 to 99 each way, such as 9x6")
    drive = open_drive(arguments.images, DriveOptions(image_topic=arguments.image_topic), needs_camera=False)
    with staged(arguments.out, arguments.overwrite) as draft:
        result = calibrate(drive, (int(counts[1]), int(counts[2])), arguments.model)
        write_calibration(draft, result.camera)
    print(f"{result.camera.describe()}\n{len(result.errors)} views fit to {result.error:.2f} pixels (RMS). Wrote {arguments.out}")
