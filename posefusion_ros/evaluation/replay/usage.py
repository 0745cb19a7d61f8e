"""The memory and processor time that the nodes use."""

from collections.abc import Mapping
from contextlib import suppress
from statistics import median
from typing import Any, NamedTuple

import psutil

MEGABYTE = 1e6


class Sample(NamedTuple):
    time: float
    memory: int
    cpu_seconds: float


class Usage:
    def __init__(self, pids: Mapping[str, int]) -> None:
        self._processes = {name: psutil.Process(pid) for name, pid in pids.items()}
        self._samples: dict[str, list[Sample]] = {name: [] for name in pids}

    def sample(self, now: float) -> None:
        for name, process in self._processes.items():
            with suppress(psutil.NoSuchProcess):
                self._samples[name].append(Sample(now, process.memory_info().rss, sum(process.cpu_times()[:2])))

    def between(self, start: float, end: float) -> dict[str, dict[str, Any]]:
        """Resident memory, and the share of one core, from the last sample before `start` to the first after `end`."""
        figures = {}
        for name, samples in self._samples.items():
            before, after = [each for each in samples if each.time <= start], [each for each in samples if each.time > end]
            span = before[-1:] + [each for each in samples if start < each.time <= end] + after[:1]
            seconds = span[-1].time - span[0].time
            figures[name] = {
                "memory_median_mb": median(each.memory for each in span) / MEGABYTE,
                "memory_peak_mb": max(each.memory for each in span) / MEGABYTE,
                "cores": (span[-1].cpu_seconds - span[0].cpu_seconds) / seconds if seconds else 0.0,
            }
        return figures
