"""Drives written to disk, whole or not at all."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import cv2
from tqdm import tqdm

from posefusion_ros.drives.calibration import write_calibration
from posefusion_ros.drives.drive import Drive, Frame
from posefusion_ros.drives.text_table import format_stamp
from posefusion_ros.drives.trajectory_file import write_trajectory
from posefusion_ros.files import staged

T = TypeVar("T")
JPEG_QUALITY = 95
MOST_THREADS = 8


def write_tum(drive: Drive, path: Path) -> None:
    """Write any drive as a TUM folder."""
    with staged(path) as folder:
        (folder / "rgb").mkdir(parents=True)
        write_calibration(folder / "camera.yaml", drive.camera)
        write_trajectory(folder / "groundtruth.txt", drive.reference())
        with (folder / "rgb.txt").open("w", encoding="utf-8") as index:
            index.write("# timestamp filename\n")
            for stamp, jpeg in _each_frame(drive, _jpeg):
                name = f"rgb/{format_stamp(stamp)}.jpg"
                (folder / name).write_bytes(jpeg)
                index.write(f"{format_stamp(stamp)} {name}\n")


def _jpeg(frame: Frame) -> bytes:
    return cv2.imencode(".jpg", frame.image, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()


def _each_frame(drive: Drive, encode: Callable[[Frame], T]) -> Iterator[tuple[int, T]]:
    """Stamps and encoded frames in order. Threads work a few frames ahead, and render too if the drive is simulated."""
    render = getattr(drive, "frame", None)

    def work(source: Frame | int) -> tuple[int, T]:
        frame = render(source) if render else source
        return frame.stamp, encode(frame)

    threads = min(MOST_THREADS, os.cpu_count() or 1)
    ahead: deque[Future[tuple[int, T]]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        sources = drive.stamps().tolist() if render else drive.frames()
        for source in tqdm(sources, "Writing", len(drive), unit="frame", disable=None, leave=False):
            ahead.append(pool.submit(work, source))
            if len(ahead) > 2 * threads:
                yield ahead.popleft().result()
        yield from (future.result() for future in ahead)
