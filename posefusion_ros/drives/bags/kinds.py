"""Which files are bags, told by their first bytes. Apart from the readers, so that other drives load none of them."""

from pathlib import Path

from posefusion_ros.drives.listing import files_in, first_bytes

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
MAGICS = {"mcap": b"\x89MCAP0\r\n", "sqlite3": b"SQLite format 3\0", "ros1": b"#ROSBAG V2.0\n", "zstd": ZSTD_MAGIC}
SUFFIXES = (".mcap", ".db3", ".bag", ".active", ".zstd")


def bag_kind(file: Path) -> str:
    """A key of MAGICS, or ""."""
    start = first_bytes(file)
    return next((kind for kind, magic in MAGICS.items() if start.startswith(magic)), "")


def bag_files(folder: Path) -> list[Path]:
    """In order. Of a file whose compression was interrupted, the original counts."""
    files = [file for file in files_in(folder) if file.suffix.lower() in SUFFIXES]
    return [file for file in files if not (file.suffix == ".zstd" and file.with_suffix("") in files)]


def is_bag(path: Path) -> bool:
    return bool(bag_files(path) if path.is_dir() else bag_kind(path) or path.suffix.lower() in SUFFIXES)
