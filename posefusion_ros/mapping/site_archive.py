"""A Site's folder: `site.json` names the format and holds the checksum of the arrays in `map.npz`."""

import hashlib
import json
import math
import zipfile
import zlib
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.pose import Array

FORMAT_VERSION = 2
MANIFEST, ARRAYS = "site.json", "map.npz"
MAX_POINTS = 10_000_000
MAX_FILE_BYTES = 1_000_000_000
MAX_UNPACKED_BYTES = 3_000_000_000
MAX_MANIFEST_BYTES = 1_000_000
MEND = "copy the Site again or rebuild it with `posefusion map`"


def write_arrays(folder: Path, arrays: Mapping[str, Any]) -> None:
    folder.mkdir(parents=True)
    np.savez_compressed(folder / ARRAYS, **arrays)
    _check_limits(folder / ARRAYS)
    manifest = {"format": "posefusion site", "version": FORMAT_VERSION, "sha256": _checksum(folder / ARRAYS)}
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")


def read_arrays(folder: Path, only: Container[str] | None = None) -> dict[str, Array]:
    expected, path = _expected_checksum(folder), folder / ARRAYS
    damaged = PosefusionError(f"{path} is missing or damaged: it does not match its checksum; {MEND}")
    try:
        _check_limits(path)
        if _checksum(path) != expected:
            raise damaged
        with np.load(path, allow_pickle=False) as archive:
            return {name: archive[name] for name in archive if only is None or name in only}
    except (FileNotFoundError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise damaged from error


def check_site(folder: Path) -> None:
    """Refuses a missing, damaged or newer Site, without unpacking it."""
    read_arrays(folder, only=())


def _expected_checksum(folder: Path) -> str:
    if not (folder / MANIFEST).is_file():
        raise PosefusionError(f"{folder} is not a Site: it has no {MANIFEST}; give a folder made by `posefusion map`")
    try:
        with (folder / MANIFEST).open("rb") as file:
            manifest = json.loads(file.read(MAX_MANIFEST_BYTES))
        if manifest["version"] > FORMAT_VERSION:
            raise PosefusionError(
                f"{folder} has Site format {manifest['version']}, and this release reads up to {FORMAT_VERSION}; "
                "upgrade posefusion_ros"
            )
        return str(manifest["sha256"])
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise PosefusionError(f"{folder / MANIFEST} is damaged; {MEND}") from error


def _check_limits(path: Path) -> None:
    """From the headers alone: NumPy allocates whatever a header claims before it reads a byte."""

    def limit(amount: int, most: int, what: str) -> None:
        if amount > most:
            raise PosefusionError(f"{path} has {amount:,} {what}, and the limit is {most:,}; map the site in parts")

    limit(path.stat().st_size, MAX_FILE_BYTES, "bytes")
    points = unpacked = 0
    with zipfile.ZipFile(path) as archive:
        for entry in archive.infolist():
            with archive.open(entry) as file:
                if np.lib.format.read_magic(file) != (1, 0):
                    raise ValueError("not an array that this project writes")
                shape, _, dtype = np.lib.format.read_array_header_1_0(file)
            unpacked += abs(math.prod(shape)) * dtype.itemsize
            points += math.prod(shape[:1]) * entry.filename.endswith("_points.npy")
    limit(points, MAX_POINTS, "points")
    limit(unpacked, MAX_UNPACKED_BYTES, "bytes when unpacked")


def _checksum(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
