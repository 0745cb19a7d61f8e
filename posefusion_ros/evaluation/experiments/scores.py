"""Errors summed up: for one cell, and for each place in a study's table."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from posefusion_ros.evaluation.experiments.conditions import CONDITIONS, HEADINGS, headings_of
from posefusion_ros.evaluation.experiments.grid import FRAME_FACTORS, Study
from posefusion_ros.evaluation.experiments.plan import Cell
from posefusion_ros.evaluation.experiments.records import load_arrays
from posefusion_ros.evaluation.metrics import THRESHOLDS
from posefusion_ros.geometry.pose import Array

Labels = tuple[tuple[str, str], ...]
"""Factors and their values."""


class Score(NamedTuple):
    """The medians are over the frames with an absolute pose. One that fusion leaves out counts as infinitely wrong."""

    frames: int
    absolute_posed: float
    posed: float
    absolute_within_25cm_2deg: float
    within_25cm_2deg: float
    absolute_m: float
    absolute_deg: float
    median_m: float
    median_deg: float
    improvement_percent: float


class Entry(NamedTuple):
    """A place in a table: a score for each seed that had frames there."""

    scores: list[Score]
    parameters: set[int]
    failed: bool


Table = dict[tuple[Labels, Labels], Entry]
"""By row and column."""


def score(absolute: Array, fused: Array) -> Score:
    """From two arrays (2, frames) of metres and degrees."""
    fixed, limits = np.isfinite(absolute[0]), np.array(THRESHOLDS["within_25cm_2deg"])[:, None]
    before, after = (median(errors[:, fixed]) for errors in (absolute, fused))
    within = _share(absolute < limits), _share(fused < limits)
    gain = round(100 * (1 - after[0] / before[0]), 6) + 0.0 if before[0] > 0 else np.nan
    return Score(len(fixed), _share(absolute < np.inf), _share(fused < np.inf), *within, *before, *after, gain)


def _share(passed: Array) -> float:
    return float(passed.all(0).mean())


def median(errors: Array) -> tuple[float, float]:
    metres, degrees = np.median(errors, 1).tolist() if errors.size else (np.nan, np.nan)
    return metres, degrees


def spread(values: Sequence[float]) -> tuple[float, float]:
    """The mean and the standard deviation over seeds. The latter is NaN where seeds change nothing."""
    if not values or not np.isfinite(values).all():
        return (np.inf if np.isinf(values).any() else np.nan), np.nan
    return float(np.mean(values)), float(np.std(values, ddof=1)) if len(set(values)) > 1 else np.nan


def tables(study: Study, cells: Sequence[Cell]) -> dict[Labels, Table]:
    """A table for each method that is in neither the rows nor the columns. Drives that are in neither are pooled."""
    placed = {*study.rows, *study.columns}
    places: dict[tuple[Labels, Labels, Labels], list[tuple[Cell, dict[str, str]]]] = defaultdict(list)
    for cell in cells:
        page = tuple(item for item in cell.labels.items() if item[0] not in {*placed, "train", "test"})
        for frames in _frame_groups(placed):
            labels = cell.labels | frames
            row, column = (tuple((name, labels[name]) for name in side if name in labels) for side in (study.rows, study.columns))
            places[page, row, column].append((cell, frames))
    pages: dict[Labels, Table] = defaultdict(dict)
    for (page, row, column), members in places.items():
        pages[page][row, column] = _entry([cell for cell, _ in members], members[0][1])
    return pages


def _frame_groups(placed: set[str]) -> Iterator[dict[str, str]]:
    used = {name: values for name, values in zip(FRAME_FACTORS, (HEADINGS, CONDITIONS), strict=True) if name in placed}
    return (dict(zip(used, values, strict=True)) for values in product(*used.values()))


def _entry(cells: Sequence[Cell], frames: dict[str, str]) -> Entry:
    if not all(cell.errors.exists() for cell in cells):
        return Entry([], set(), failed=True)
    by_seed, parameters = defaultdict(list), set()
    for cell in cells:
        stored = load_arrays(cell.errors)
        errors = np.stack([stored["absolute"], stored["fused"]])
        if frames:
            truth = load_arrays(cell.truth)
            labels = np.array(HEADINGS)[headings_of(truth["poses"])], np.array(CONDITIONS)[truth["conditions"]]
            errors = errors[..., np.all([labels[FRAME_FACTORS.index(name)] == value for name, value in frames.items()], 0)]
        by_seed[cell.seed].append(errors)
        parameters.add(int(stored["parameters"]))
    pooled = [np.concatenate(parts, 2) for parts in by_seed.values()]
    return Entry([score(*errors) for errors in pooled if errors.size], parameters, failed=False)
