"""A grid's methods: each entry, with its lists of values multiplied out, as the settings that train and run it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, TypeVar

from posefusion_ros.errors import PosefusionError
from posefusion_ros.files import MODELS
from posefusion_ros.settings import (
    AbsoluteSettings,
    FusionSettings,
    MapSettings,
    RelativeSettings,
    Settings,
    TrainSettings,
    setting,
)
from posefusion_ros.settings.apr_training import AprTrainSettings
from posefusion_ros.settings.fusion import ANY_UNCERTAINTY, model_stem
from posefusion_ros.settings.fusion_training import FusionTrainSettings
from posefusion_ros.settings.rpr_training import RprTrainSettings
from posefusion_ros.settings.texts import typed_values

MAX_CELLS = 100_000
FILE_SETTINGS = (
    "calibration",
    "poses",
    "point_cloud",
    "start_from",
    "robot_camera",
    "apr_model",
    "relative_model",
    "fusion_model",
)
S = TypeVar("S", bound=Settings)
T = TypeVar("T", bound=TrainSettings)


@dataclass(frozen=True)
class Pretraining(Settings):
    pretrained: bool = setting(False, "Train on the grid's pretraining drives first, with the same settings.")


@dataclass(frozen=True)
class AddedNoise(Settings):
    """Makes the fixes stand for those of a coarser source, which states no covariance."""

    noise_metres: float = setting(0.0, "Standard deviation of the noise added along each axis.", (0.0, 10.0))
    noise_degrees: float = setting(0.0, "The same about each axis.", (0.0, 20.0))
    noise_memory: float = setting(0.0, "Correlation of one fix's noise with the next one's.", (0.0, 0.99))


@dataclass(frozen=True)
class Method:
    running: Settings
    making: MapSettings | TrainSettings | None
    """None for a model that exists already."""
    pretrained: bool = False
    noise: AddedNoise = field(default_factory=AddedNoise)
    swept: dict[str, str] = field(default_factory=dict)

    def seeded(self, seed: int) -> Settings | None:
        return replace(self.making, seed=seed) if isinstance(self.making, TrainSettings) else self.making


def read_values(texts: Mapping[str, Any], folder: Path, *groups: type[Settings]) -> dict[str, Any]:
    """Files are named from the grid's folder."""
    values = typed_values(texts, "it", *groups)
    files = {name: folder / Path(values[name]).expanduser() for name in FILE_SETTINGS if values.get(name)}
    for name, path in files.items():
        if not path.is_file():
            raise PosefusionError(f"{name} is {path}, which does not exist; name it from the grid's folder")
    return values | {name: str(path.resolve()) for name, path in files.items()}


def expand(kind: str, entry: Mapping[str, Any], folder: Path) -> Iterator[Method]:
    swept = {name: texts for name, texts in entry.items() if isinstance(texts, list)}
    if not 0 < prod(map(len, swept.values())) <= MAX_CELLS:
        raise PosefusionError(f"its lists must multiply out to between 1 and {MAX_CELLS} methods; change them")
    if "model" not in entry or "seed" in entry:
        raise PosefusionError("a method takes a model, and its seeds from the study; give model and leave out seed")
    for choice in product(*swept.values()):
        chosen = dict(zip(swept, choice, strict=True))
        labels = {f"{kind}.{name.replace('-', '_')}": text for name, text in chosen.items()}
        yield replace(READERS[kind]({**entry, **chosen}, folder), swept=labels)


def _absolute(texts: dict[str, Any], folder: Path) -> Method:
    if texts["model"] == "sfm":
        del texts["model"]
        values = read_values(texts, folder, MapSettings, AbsoluteSettings, AddedNoise) | {"absolute": "sfm"}
        return Method(_part(AbsoluteSettings, values), _part(MapSettings, values), noise=_part(AddedNoise, values))
    values = read_values(texts, folder, AprTrainSettings, AbsoluteSettings, Pretraining, AddedNoise) | {"absolute": "apr"}
    making = None if values.get("apr_model") else _training(AprTrainSettings, values)
    return Method(_part(AbsoluteSettings, values), making, _part(Pretraining, values).pretrained, _part(AddedNoise, values))


def _relative(texts: dict[str, Any], folder: Path) -> Method:
    values = read_values(texts, folder, RprTrainSettings, RelativeSettings)
    running = _part(RelativeSettings, values | {"relative": values["model"]})
    return Method(running, _training_if_asked(RprTrainSettings, values, running))


def _fusion(texts: dict[str, Any], folder: Path) -> Method:
    values = read_values(texts, folder, FusionTrainSettings, FusionSettings)
    # A study measures coarse methods too, whose poses a robot would not be given.
    running = _part(FusionSettings, {"max_uncertainty": ANY_UNCERTAINTY} | values | {"fusion": values["model"]})
    name = running.model_name
    making = _training_if_asked(FusionTrainSettings, values | {"model": name}, running)
    if not (making or running.fusion_model or name == "none" or (MODELS / f"{model_stem(name)}.pt").exists()):
        raise PosefusionError(f"no {name} model is shipped; give steps to train one, or a fusion_model")
    return Method(running, making)


def _training_if_asked(group: type[T], values: dict[str, Any], running: Settings) -> T | None:
    if "steps" in values:
        return _training(group, values)
    if idle := values.keys() - {"model", *(declared.name for declared in fields(running))}:
        raise PosefusionError(f"{min(idle)} has no effect on a model that is not trained; give steps, or leave it out")
    return None


def _training(group: type[T], values: dict[str, Any]) -> T:
    return group.preset(None, **{"threads": 1} | _named(group, values))


def _part(group: type[S], values: dict[str, Any]) -> S:
    return group(**_named(group, values))


def _named(group: type[Settings], values: dict[str, Any]) -> dict[str, Any]:
    return {declared.name: values[declared.name] for declared in fields(group) if declared.name in values}


READERS: dict[str, Callable[[dict[str, Any], Path], Method]] = {"absolute": _absolute, "relative": _relative, "fusion": _fusion}
