"""Tells what kind of recording a path holds and opens it. A reader is imported only when its kind is met."""

import re
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from posefusion_ros.drives.bags.kinds import is_bag
from posefusion_ros.drives.drive import Drive
from posefusion_ros.drives.listing import entries_in, first_bytes, images_in, is_video, videos_in
from posefusion_ros.drives.tables.poses import CAMBRIDGE_HEADER
from posefusion_ros.errors import PosefusionError
from posefusion_ros.settings.drives import DriveOptions

__all__ = ["DriveOptions", "is_drive", "open_drive"]

EXPECTED = "a bag, a video, a folder of images, or a TUM, EuRoC, KITTI, 7-Scenes or Cambridge Landmarks dataset"
SPLITS = ("TrainSplit.txt", "TestSplit.txt", "dataset_train.txt", "dataset_test.txt")


class Format(NamedTuple):
    module: str
    reader: str
    recognizes: Callable[[Path], object]


def _has(path: Path, *patterns: str) -> bool:
    return path.is_dir() and any(any(path.glob(pattern)) for pattern in patterns)


def _start(path: Path) -> str:
    return first_bytes(path).decode("utf-8-sig", errors="replace")


def _has_images(path: Path) -> bool:
    return any(images_in(folder) for folder in (path, *entries_in(path)))


FORMATS = (
    Format("folders.tum", "TumDrive", lambda path: _has(path, "rgb.txt")),
    Format("folders.euroc", "EurocDrive", lambda path: _has(path, "mav0/cam*/data.csv", "cam*/data.csv")),
    Format("folders.kitti", "KittiDrive", lambda path: _has(path, "calib.txt") and _has(path, "image_[0-3]")),
    Format(
        "folders.seven_scenes",
        "SevenScenesDrive",
        lambda path: _has(path, "frame-*.color.*") or re.match(r"\s*sequence\d", _start(path)),
    ),
    Format("bags.drive", "BagDrive", is_bag),
    Format("folders.cambridge", "CambridgeDrive", lambda path: CAMBRIDGE_HEADER.search(_start(path))),
    # A preview beside a video is not the drive, nor is a video beside the frames that were taken from it.
    Format("folders.video", "VideoDrive", lambda path: is_video(path) or (videos_in(path) and len(images_in(path)) < 10)),
    Format("folders.image_folder", "ImageFolderDrive", _has_images),
)


def is_drive(path: Path) -> bool:
    return any(known.recognizes(path) for known in FORMATS)


def open_drive(path: Path | str, options: DriveOptions | None = None, needs_camera: bool = True) -> Drive:
    """Without `needs_camera`, a missing or bad calibration is only refused once `camera` is used."""
    path = Path(path)
    if not path.exists():
        raise PosefusionError(f"{path} does not exist; give the path of {EXPECTED}")
    if splits := [str(path / name) for name in SPLITS if (path / name).is_file()]:
        raise PosefusionError(f"{path} is a whole scene; give {' or '.join(splits)}")
    for known in FORMATS:
        if known.recognizes(path):
            reader: Callable[[Path, DriveOptions], Drive] = getattr(import_module(f"{__package__}.{known.module}"), known.reader)
            drive = reader(path, options or DriveOptions())
            if needs_camera:
                _ = drive.camera
            return drive
    raise PosefusionError(f"{path} is not a drive; give the path of {EXPECTED}")
