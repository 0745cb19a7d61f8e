"""Work that is done once: each result is a file named for all that it depends on, so a later run finds it again."""

import hashlib
import logging
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from graphlib import TopologicalSorter
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from posefusion_ros.errors import WARNING_PREFIX, DiskFullError, PosefusionError
from posefusion_ros.runtime import prepare_process


class Task(NamedTuple):
    work: Callable[..., None]
    arguments: tuple[Any, ...]
    needs: list[Path]


class Tasks:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._tasks: dict[Path, Task] = {}

    def add(self, work: Callable[..., None], *arguments: Any, suffix: str = "", version: object = None) -> Path:
        """Plan `work(path, *arguments)`, which must make `path` whole or not at all, after the tasks that `arguments` name.

        `version` stands for any other file that it reads.
        """
        recipe = repr((arguments, version)).replace(repr(str(self._folder))[1:-1], "")
        path = self._folder / f"{work.__name__}-{hashlib.sha256(recipe.encode()).hexdigest()[:16]}{suffix}"
        if path not in self._tasks:
            self._tasks[path] = Task(work, arguments, [need for need in _paths(arguments) if need in self._tasks])
        return path

    def run(self, wanted: list[Path], jobs: int) -> dict[Path, str]:
        """Make what is missing. Returns why each result that failed did so; the others go on, unless the disk is full."""
        graph: dict[Path, list[Path]] = {}
        unseen = wanted[::-1]
        while unseen:
            if (path := unseen.pop()) not in graph and not path.exists():
                graph[path] = [need for need in self._tasks[path].needs if not need.exists()]
                unseen += graph[path]
        order, context = TopologicalSorter(graph), multiprocessing.get_context("spawn")
        order.prepare()
        failures: dict[Path, str] = {}
        running: dict[Future[float], Path] = {}
        watched, lifeline = context.Pipe(duplex=False)
        pool = ProcessPoolExecutor(jobs, context, _prepare_worker, (watched,))
        with watched, lifeline, tqdm(total=len(graph), desc="Results", unit="", disable=None) as progress:
            try:
                while order.is_active():
                    for path in order.get_ready():
                        if causes := [failures[need] for need in graph[path] if need in failures]:
                            failures[path] = causes[0]
                            order.done(path)
                            progress.update()
                        else:
                            running[pool.submit(_timed, self._tasks[path], path)] = path
                    for future in wait(running, return_when=FIRST_COMPLETED).done:
                        self._note(path := running.pop(future), future, failures)
                        order.done(path)
                        progress.update()
            except BrokenProcessPool as error:
                raise PosefusionError("a worker died, most likely for lack of memory; resume with fewer --jobs") from error
            except BaseException:
                lifeline.close()
                raise
            finally:
                pool.shutdown(cancel_futures=True)
        return failures

    def _note(self, path: Path, future: Future[float], failures: dict[Path, str]) -> None:
        try:
            seconds = future.result()
        except DiskFullError:
            raise
        except PosefusionError as error:
            failures[path] = " ".join(str(error).split())
        else:
            with (self._folder / "cpu_seconds.txt").open("a") as log:
                print(path.name, f"{seconds:.2f}", file=log)


def _paths(value: object) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    elif isinstance(value, tuple):
        for item in value:
            yield from _paths(item)


def _prepare_worker(watched: Connection) -> None:
    def end_with_parent() -> None:
        # The pipe closes when the parent gives up or dies, even by SIGKILL.
        watched.poll(None)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
    # tqdm's own lock is a semaphore, which Python would report as leaked when the worker is ended.
    tqdm.set_lock(threading.RLock())
    prepare_process()
    import cv2

    cv2.setNumThreads(1)


def _timed(task: Task, path: Path) -> float:
    logging.basicConfig(format=f"{WARNING_PREFIX}{path.name}: %(message)s", force=True)
    started = time.process_time()
    task.work(path, *task.arguments)
    return time.process_time() - started
