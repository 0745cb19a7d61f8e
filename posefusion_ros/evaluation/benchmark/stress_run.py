"""A stress run's maps and drives, spread over processes."""

import multiprocessing
import os
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import cv2
import torch

from posefusion_ros.errors import PosefusionError
from posefusion_ros.evaluation.benchmark.stress_plan import PlannedDrive, PlannedSite
from posefusion_ros.evaluation.benchmark.stress_work import Record, finished, localize_drive, map_site
from posefusion_ros.runtime import prepare_process


def run_sites(sites: Sequence[PlannedSite], maps: Path, out: Path, workers: int) -> Iterator[Record]:
    """The record of each map and each drive, as it is done or found done. Drives go first, so that results come early."""
    unmapped = deque(sites)
    ready: deque[tuple[PlannedDrive, Path]] = deque()
    running: dict[Future[Record], PlannedSite | None] = {}

    def mapped(site: PlannedSite, record: Record) -> Record:
        ready.extend((drive, maps / site.name) for drive in site.drives if "error" not in record)
        return record

    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _prepare_worker) as pool:
        while unmapped or ready or running:
            if len(running) >= workers or not (ready or unmapped):
                future = wait(running, return_when=FIRST_COMPLETED).done.pop()
                site, record = running.pop(future), _result(future)
                yield mapped(site, record) if site else record
            elif ready:
                drive, folder = ready.popleft()
                if kept := finished(path := out / f"{drive.name}.json", drive.scenario):
                    yield kept | {"kept": True}
                else:
                    running[pool.submit(localize_drive, drive, folder, path)] = None
            else:
                site = unmapped.popleft()
                if (maps / site.name).exists() and (kept := finished(maps / f"{site.name}.json", site.survey)):
                    yield mapped(site, kept | {"kept": True})
                else:
                    running[pool.submit(map_site, site.survey, maps / site.name)] = site


def _result(future: Future[Record]) -> Record:
    try:
        return future.result()
    except BrokenProcessPool:
        raise PosefusionError("a worker process was killed; run the command again to go on, with fewer --workers") from None


def _prepare_worker() -> None:
    prepare_process()
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """Or the workers of a killed run would wait for ever."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
