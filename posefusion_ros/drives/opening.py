"""Tells what kind of recording a path holds and opens it. A reader is imported only when its kind is met."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from posefusion_ros.drives.drive import Drive
from posefusion_ros.drives.options import DriveOptions
from posefusion_ros.errors import PosefusionError

__all__ = ["DriveOptions", "open_drive"]


class Format(NamedTuple):
    description: str
    recognizes: Callable[[Path], bool]
    open: Callable[[Path, DriveOptions], Drive]


def _open_tum(path: Path, options: DriveOptions) -> Drive:
    from posefusion_ros.drives.tum import TumDrive

    return TumDrive(path, options)


def _open_bag(path: Path, options: DriveOptions) -> Drive:
    from posefusion_ros.drives.bag import BagDrive

    return BagDrive(path, options)


def _is_bag(path: Path) -> bool:
    return (path / "metadata.yaml").is_file() or (path.is_file() and path.suffix in (".mcap", ".db3"))


FORMATS = (
    Format("a TUM folder (with rgb.txt)", lambda path: (path / "rgb.txt").is_file(), _open_tum),
    Format("a ROS 2 bag (a folder with metadata.yaml, or an .mcap or .db3 file)", _is_bag, _open_bag),
)


def open_drive(path: Path | str, options: DriveOptions | None = None) -> Drive:
    path = Path(path)
    expected = " or ".join(known.description for known in FORMATS)
    if not path.exists():
        raise PosefusionError(f"{path} does not exist; give the path of {expected}")
    for known in FORMATS:
        if known.recognizes(path):
            return known.open(path, options or DriveOptions())
    raise PosefusionError(f"{path} is not a drive; give the path of {expected}")
