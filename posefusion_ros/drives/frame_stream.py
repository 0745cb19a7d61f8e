"""What every reader does about images that are out of order, repeated or corrupt."""

import heapq
import logging
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from posefusion_ros.drives.drive import Frame
from posefusion_ros.drives.images import SensorDepth
from posefusion_ros.drives.tables.text import format_stamp
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.pose import Array

REORDER_WINDOW = 8
NAMED_FAILURES = 3
TOLERATED_FAILURES = 25
Source = TypeVar("Source")
log = logging.getLogger(__name__)


def in_rising_order(stamped: Iterable[tuple[int, Source]]) -> Iterator[tuple[int, Source]]:
    """Sorts near neighbours, and drops what is repeated, stamped zero or far from its place, in bounded memory."""
    waiting: list[tuple[int, int, Source]] = []
    latest = 0
    arrivals = enumerate(stamped)
    position = 0
    while True:
        for position, (stamp, source) in arrivals:
            heapq.heappush(waiting, (stamp, position, source))
            if len(waiting) > REORDER_WINDOW:
                break
        if not waiting:
            return
        stamp, arrival, source = heapq.heappop(waiting)
        # A wild stamp from the future waits here while the others pass it, so it costs only its own frame.
        if stamp > latest and position - arrival <= 4 * REORDER_WINDOW:
            latest = stamp
            yield stamp, source


def decoded_frames(
    drive: Path,
    sources: Iterable[tuple[int, Source]],
    decode: Callable[[Source, SensorDepth], Array],
    only: Collection[int] | None,
) -> Iterator[Frame]:
    """Skips a corrupt image with a warning, but gives up on a drive in which most are."""
    wanted = None if only is None else set(only)
    depth = SensorDepth()
    decoded = failed = 0
    unreported: list[str] = []
    for stamp, source in sources:
        if wanted is not None and stamp not in wanted:
            continue
        try:
            image = decode(source, depth)
        except PosefusionError as error:
            failed += 1
            if failed > max(TOLERATED_FAILURES, decoded):
                raise PosefusionError(f"{drive}: {failed} of the first {failed + decoded} images are unusable: {error}") from None
            if failed <= NAMED_FAILURES:
                unreported.append(f"at {format_stamp(stamp)}: {error}")
            continue
        decoded += 1
        # Warnings wait for a good image, so that a drive with none ends in one line.
        while unreported:
            log.warning("%s: skipped the image %s", drive, unreported.pop(0))
        yield Frame(stamp, image)
        if wanted is not None and decoded + failed == len(wanted):
            break
    if failed and not decoded:
        raise PosefusionError(f"{drive}: no image is usable, starting {unreported[0]}")
    for failure in unreported:
        log.warning("%s: skipped the image %s", drive, failure)
    if failed > NAMED_FAILURES:
        log.warning("%s: skipped %d unusable images in all", drive, failed)
