"""Where shipped files are, and how results are written whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from posefusion_ros.errors import PosefusionError

MODELS = Path(__file__).parent / "models"
CONFIG = Path(__file__).parent / "config"


def site_model_path(site: Path, kind: str) -> Path:
    return site / "models" / f"{kind}.pt"


@contextmanager
def staged(target: Path, overwrite: bool = False) -> Iterator[Path]:
    """Yield a path to make a file or folder at; it becomes `target` only if the block ends well.

    Enter it before the long work, so that a taken name is refused early. A folder is never replaced.
    """
    if target.is_dir() and any(target.iterdir()):
        raise PosefusionError(f"{target} is a folder that holds files; choose another name or remove it")
    if target.is_file() and not overwrite:
        raise PosefusionError(f"{target} exists; choose another name or remove it")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{target.name}.", dir=target.parent) as staging:
        draft = Path(staging) / target.name
        yield draft
        for path in [draft, *draft.rglob("*")]:
            if path.is_file():
                with path.open("rb") as written:
                    os.fsync(written.fileno())
        draft.replace(target)
