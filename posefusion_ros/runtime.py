"""How a command or a node sets up its own process. The library itself leaves these to the program that uses it."""

import atexit
import ctypes
import gc
import logging
import mmap
import os
import platform

import psutil

from posefusion_ros.errors import WARNING_PREFIX

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8
_MEGABYTE = 2**20
_LIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def prepare_process() -> None:
    """Call it before NumPy is imported."""
    logging.basicConfig(format=f"{WARNING_PREFIX}%(message)s")
    # The matrices are small and the work is already spread over threads; a spinning BLAS pool only steals a core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Collecting what torch has loaded would add half a second to the end of every command.
    atexit.register(gc.freeze)
    if _LIBC:
        # Left alone, glibc hands SIFT's pyramids back after each image. Faulting them in again is a third of its time.
        for option, value in ((_TRIM_THRESHOLD, 64 * _MEGABYTE), (_MMAP_THRESHOLD, 32 * _MEGABYTE), (_ARENA_MAX, 1)):
            _LIBC.mallopt(option, value)


def settle() -> None:
    """Call it once everything is loaded."""
    # What is loaded stays for good; a full collection that walked it would stall a frame.
    gc.freeze()
    if _LIBC:
        _LIBC.malloc_trim(0)
        # Loading torch's CUDA build reads 120 MB of its libraries once. Unchanged pages come back from the file if needed.
        for region in psutil.Process().memory_maps(grouped=False):
            if "/nvidia/" in region.path and region.perms in ("r--p", "r-xp") and not (region.anonymous or region.swap):
                start, end = (int(address, 16) for address in region.addr.split("-"))
                _LIBC.madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED)
