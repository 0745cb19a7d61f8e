"""Where shipped files are, and how results are written whole or not at all."""

import errno
import fcntl
import glob
import os
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

from posefusion_ros.errors import DiskFullError, PosefusionError

MODELS = Path(__file__).parent / "models"
CONFIG = Path(__file__).parent / "config"


def site_model_path(site: Path, kind: str) -> Path:
    return site / "models" / f"{kind}.pt"


@contextmanager
def staged(target: Path, overwrite: bool = False) -> Iterator[Path]:
    """Yield a path to make a file or folder at; it becomes `target` only if the block ends well.

    Enter it before the long work, so that a taken name is refused early. A folder is never replaced.
    """
    place = Path(os.path.realpath(target))  # Through a link, not over it.
    if obstacle := _obstacle(place, overwrite):
        raise PosefusionError(f"{target} {obstacle}; choose another name or remove it")
    with naming_full_disk(f"{target} was not written"):
        place.parent.mkdir(parents=True, exist_ok=True)
        with _staging_folder(place) as staging:
            draft = staging / place.name
            yield draft
            for path in [*draft.rglob("*"), draft]:
                _flush(path)
            # Another run may have taken the name meanwhile. Neither result is given up.
            names = (place.with_name(f"{place.stem}-{number}{place.suffix}") for number in count(2))
            final = next(name for name in names if not os.path.lexists(name)) if _obstacle(place, overwrite) else place
            if final.is_dir() and not draft.is_dir():
                final.rmdir()
            draft.replace(final)
            _flush(place.parent)
    if final != place:
        raise PosefusionError(f"something else wrote {target} meanwhile, so this result is at {final}")


@contextmanager
def naming_full_disk(failure: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise DiskFullError(f"{failure} ({error.strerror}); free some space, or choose another disk") from None


@contextmanager
def all_staged(targets: Mapping[str, Path | None], overwrite: bool = False) -> Iterator[dict[str, Path]]:
    """The same for a command's several outputs, by name. Those that are None are not wanted."""
    wanted = {name: target for name, target in targets.items() if target}
    if len({target.resolve() for target in wanted.values()}) < len(wanted):
        raise PosefusionError("two outputs have the same path; give each its own")
    with ExitStack() as stack:
        yield {name: stack.enter_context(staged(target, overwrite)) for name, target in wanted.items()}


def _obstacle(place: Path, overwrite: bool) -> str:
    if place.is_dir():
        return "is a folder that holds files" if any(place.iterdir()) else ""
    if place.is_file():
        return "" if overwrite else "exists"
    return "is a device or a pipe" if place.exists() else ""


@contextmanager
def _staging_folder(place: Path) -> Iterator[Path]:
    """A run holds a lock on its folder, so one that can be locked was left by a run that was killed, and is removed."""
    prefix, suffix = f".{place.name[:50]}.", ".partial"
    for left in place.parent.glob(f"{glob.escape(prefix)}*{suffix}"):
        with suppress(OSError), _opened(left) as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if any(left.iterdir()) or time.time() - left.stat().st_mtime > 5:  # Or it may be too new to be locked yet.
                shutil.rmtree(left)
    with tempfile.TemporaryDirectory(suffix, prefix, place.parent) as staging, _opened(Path(staging)) as descriptor:
        with suppress(OSError):  # Some network file systems have no locks; nothing is removed there.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield Path(staging)


def _flush(path: Path) -> None:
    """Folders too: after a power loss a file is only there if its name is."""
    if path.is_file() or (path.is_dir() and os.access(path, os.R_OK)):
        with _opened(path) as descriptor:
            try:
                os.fsync(descriptor)
            except OSError as error:
                if error.errno != errno.EINVAL:  # Which is how some file systems say that folders need none.
                    raise


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
