"""How a setting is declared. ROS parameters, command-line options and the reference page derive from it."""

from dataclasses import Field, dataclass, field, fields
from typing import Any

from posefusion_ros.errors import PosefusionError


def setting(default: Any, description: str, within: tuple[float, float] | None = None, choices: tuple[str, ...] = ()) -> Any:
    return field(default=default, metadata={"description": description, "within": within, "choices": choices})


def described(declared: Field[Any]) -> str:
    """A setting's description, with its choices."""
    choices = declared.metadata["choices"]
    return str(declared.metadata["description"]) + (f" One of {', '.join(choices)}." if choices else "")


@dataclass(frozen=True)
class Settings:
    """A group of settings that checks its own ranges."""

    def __post_init__(self) -> None:
        for declared in fields(self):
            value, within, choices = getattr(self, declared.name), declared.metadata["within"], declared.metadata["choices"]
            if within and not within[0] <= value <= within[1]:
                raise PosefusionError(f"{declared.name} is {value}; give a value from {within[0]} to {within[1]}")
            if choices and value not in choices:
                raise PosefusionError(f"{declared.name} is {value!r}; choose one of {', '.join(choices)}")


@dataclass(frozen=True)
class DeviceSettings(Settings):
    device: str = setting("auto", "Where networks run; auto takes CUDA for large ones.", choices=("auto", "cpu", "cuda"))
