"""Whole commands, timed from outside as a user would time them."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from posefusion_ros.errors import PosefusionError

PEER_EVERY = 5
"""The peer localizes one frame in this many."""


@dataclass(frozen=True)
class Timed:
    seconds: float
    printed: str


def posefusion(*arguments: str | Path) -> Timed:
    return _timed("-m", "posefusion_ros", *arguments)


class Peer:
    """A Python program that maps and localizes. docs/benchmarks.md says what it is given and must print."""

    def __init__(self, program: Path) -> None:
        if not program.is_file():
            raise PosefusionError(f"the peer {program} is not a file; give the path of its Python program")
        self._program = program

    def map_seconds(self, drive: Path, folder: Path) -> float:
        return self._figure("seconds", "map", drive, folder)

    def milliseconds_a_frame(self, drive: Path, folder: Path, out: Path) -> float:
        return self._figure("mean_ms", "localize", drive, folder, out, "--every", str(PEER_EVERY))

    def _figure(self, name: str, *arguments: str | Path) -> float:
        printed = _timed(self._program.absolute(), *arguments).printed
        try:
            return float(json.loads(printed.splitlines()[-1])[name])
        except (ValueError, LookupError, TypeError) as error:
            raise PosefusionError(f"{self._program} must end by printing a JSON object with {name!r}") from error


def _timed(*arguments: str | Path) -> Timed:
    # This process's own choice of one BLAS thread must not slow the peer.
    environment = {name: value for name, value in os.environ.items() if name != "OPENBLAS_NUM_THREADS"}
    start = time.perf_counter()
    ended = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, errors="replace", env=environment)
    if ended.returncode:
        reason = ended.stderr.strip().rpartition("\n")[2].removeprefix("posefusion: error: ")
        raise PosefusionError(f"`python {' '.join(map(str, arguments))}` failed: {reason}")
    return Timed(time.perf_counter() - start, ended.stdout)
