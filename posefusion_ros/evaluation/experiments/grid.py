"""A grid file: named drives and methods, and the studies that cross them."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from posefusion_ros.errors import PosefusionError
from posefusion_ros.evaluation.experiments.methods import MAX_CELLS, READERS, Method, expand, read_values
from posefusion_ros.settings.drives import DriveOptions
from posefusion_ros.simulation.scenario import Scenario
from posefusion_ros.text_files import read_yaml

AXES = ("train", "test", *READERS)
FRAME_FACTORS = ("heading", "condition")
T = TypeVar("T")


class Recorded(NamedTuple):
    path: Path
    options: DriveOptions


Source = Recorded | Scenario


class TrainingSet(NamedTuple):
    drive: Source
    """The map, APR and RPR learn from this."""
    fusion: Source | None
    """Another drive in the same conditions, for fusion to learn from."""


class Study(NamedTuple):
    names: dict[str, list[str]]
    """For each of AXES."""
    seeds: list[int]
    rows: list[str]
    columns: list[str]


@dataclass(frozen=True)
class Grid:
    train: dict[str, TrainingSet]
    test: dict[str, Source]
    pretraining: list[Source]
    methods: dict[str, dict[str, list[Method]]]
    """By kind and name."""
    studies: dict[str, Study]


def read_grid(path: Path) -> Grid:
    written, folder = read_yaml(path), path.resolve().parent
    with within(str(path)):
        top = _mapping(written, (*AXES, "studies"), ("seeds", "simulation", "pretraining"))
        with within("simulation"):
            simulation = read_values(_mapping(top.get("simulation", {})), folder, Scenario)

        def source(entry: Any) -> Source:
            texts = {"path": entry} if isinstance(entry, str) else _mapping(entry)
            if "path" not in texts:
                return Scenario(**simulation | read_values(texts, folder, Scenario))
            if not (where := texts.pop("path")) or not isinstance(where, str):
                raise PosefusionError("it names no single drive; give a path, or the settings of a simulated drive")
            return Recorded(
                (folder / Path(where).expanduser()).resolve(), DriveOptions(**read_values(texts, folder, DriveOptions))
            )

        def training_set(entry: Any) -> TrainingSet:
            if not (isinstance(entry, dict) and {"drive", "fusion"} & entry.keys()):
                return TrainingSet(source(entry), None)
            pair = _mapping(entry, ("drive",), ("fusion",))
            return TrainingSet(source(pair["drive"]), source(pair["fusion"]) if "fusion" in pair else None)

        def methods_of(kind: str) -> dict[str, list[Method]]:
            return _each(top, kind, lambda entry: list(expand(kind, _mapping(entry), folder)))

        with within("pretraining"):
            pretraining = [source(entry) for entry in _listed(top.get("pretraining", []))]
        methods = {kind: methods_of(kind) for kind in READERS}
        if not pretraining and any(method.pretrained for entry in methods["absolute"].values() for method in entry):
            raise PosefusionError("an absolute method is pretrained, but on no drives; list some under pretraining")
        train, test = _each(top, "train", training_set), _each(top, "test", source)
        studies = _each(top, "studies", lambda entry: _study(entry, top, methods))
        if sum(_size(study, methods) for study in studies.values()) > MAX_CELLS:
            raise PosefusionError(f"its studies hold over {MAX_CELLS} cells; name fewer drives, methods or seeds")
    return Grid(train, test, pretraining, methods, studies)


@contextmanager
def within(place: str) -> Iterator[None]:
    try:
        yield
    except PosefusionError as error:
        raise PosefusionError(f"{place}: {error}") from error


def _study(entry: Any, top: dict[str, Any], methods: Mapping[str, Mapping[str, list[Method]]]) -> Study:
    study = _mapping(entry, ("rows", "columns"), (*AXES, "seeds"))
    names = {axis: _chosen(axis, study.get(axis, list(top[axis])), list(top[axis])) for axis in AXES}
    swept = dict.fromkeys(factor for kind in READERS for name in names[kind] for factor in methods[kind][name][0].swept)
    rows, columns = (_chosen(side, study[side], [*AXES, *FRAME_FACTORS, *swept]) for side in ("rows", "columns"))
    seeds = _listed(study.get("seeds", top.get("seeds", "0")))
    if not seeds or not all(isinstance(seed, str) and re.fullmatch("[0-9]{1,9}", seed) for seed in seeds):
        raise PosefusionError("its seeds must be whole numbers; give a list such as [0, 1, 2]")
    return Study(names, list(dict.fromkeys(map(int, seeds))), rows, columns)


def _size(study: Study, methods: Mapping[str, Mapping[str, list[Method]]]) -> int:
    variants = prod(sum(len(methods[kind][name]) for name in study.names[kind]) for kind in READERS)
    return variants * len(study.names["train"]) * len(study.names["test"]) * len(study.seeds)


def _chosen(key: str, written: Any, known: Sequence[str]) -> list[str]:
    names = _listed(written)
    if not names or any(name not in known for name in names):
        unknown = next((name for name in names if name not in known), "nothing")
        raise PosefusionError(f"{key} names {str(unknown)[:80]}; choose among {', '.join(known)}")
    return list(dict.fromkeys(names))


def _each(top: dict[str, Any], key: str, read: Callable[[Any], T]) -> dict[str, T]:
    entries = {}
    with within(key):
        for name, entry in _mapping(top[key]).items():
            # A spreadsheet would run a name that begins with a sign as a formula.
            if not re.fullmatch(r"\w.{0,79}", name):
                raise PosefusionError(f"{name[:80]!r} is no name; begin it with a letter or digit, and keep it to 80 characters")
            with within(name):
                entries[name] = read(entry)
        if not entries:
            raise PosefusionError("it is empty; give at least one entry")
    return entries


def _mapping(written: Any, required: Sequence[str] = (), optional: Sequence[str] = ()) -> dict[str, Any]:
    if not isinstance(written, dict):
        raise PosefusionError("it must hold `name: value` pairs; see docs/experiments.md")
    if required and (unknown := written.keys() - {*required, *optional}):
        raise PosefusionError(f"{min(unknown)} means nothing here; choose among {', '.join([*required, *optional])}")
    if missing := [key for key in required if key not in written]:
        raise PosefusionError(f"it lacks {' and '.join(missing)}; see docs/experiments.md")
    return dict(written)


def _listed(written: Any) -> list[Any]:
    return written if isinstance(written, list) else [written]
