"""Every setting, declared once. ROS parameters, command-line options and the reference page derive from it."""

from dataclasses import dataclass, field, fields
from typing import Any

from posefusion_ros.errors import PosefusionError


def setting(default: Any, description: str, within: tuple[float, float] | None = None, choices: tuple[str, ...] = ()) -> Any:
    return field(default=default, metadata={"description": description, "within": within, "choices": choices})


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
class MapSettings(Settings):
    keyframe_spacing: float = setting(
        0.1, "Change of view between keyframes: radians turned plus distance moved over the scene's depth.", (0.01, 1.0)
    )


@dataclass(frozen=True)
class AbsoluteSettings(Settings):
    absolute: str = setting("sfm", "Absolute-pose method.", choices=("sfm",))
    max_patches: int = setting(300, "Most map patches aligned in one frame.", (50, 2000))
    search_interval: float = setting(0.12, "Seconds between searches of the whole map while lost.", (0.0, 10.0))


@dataclass(frozen=True)
class DeviceSettings(Settings):
    device: str = setting("auto", "Where networks run; auto takes CUDA if there is one.", choices=("auto", "cpu", "cuda"))


@dataclass(frozen=True)
class RelativeSettings(DeviceSettings):
    relative: str = setting("flow-gru", "Relative-pose method.", choices=("flow-gru",))
    relative_model: str = setting("", "RPR model file; empty takes the Site's own, or else the shipped one.")


@dataclass(frozen=True)
class FusionSettings(DeviceSettings):
    fusion: str = setting("trnn", "Fusion method; none passes the absolute poses through.", choices=("trnn", "none"))
    fusion_model: str = setting("", "Fusion model file; empty takes the Site's own, or else the shipped one.")
    max_coast_time: float = setting(2.0, "Seconds without an absolute pose after which the pose is lost.", (0.0, 60.0))
    max_wheel_coast_time: float = setting(10.0, "The same limit while wheel odometry carries the pose.", (0.0, 600.0))
    max_uncertainty: float = setting(0.15, "Position standard deviation in metres past which the pose is lost.", (0.01, 10.0))


@dataclass(frozen=True)
class TrainSettings(Settings):
    model: str = setting("", "The network: flow-gru for rpr, trnn for fusion; empty takes that one.")
    steps: int = setting(1000, "Optimizer steps.", (1, 10_000_000))
    seed: int = setting(0, "Seed of the initial weights and the order of the data.", (0, 2**32 - 1))
    simulated_sites: int = setting(20, "Sites to simulate when no drive is given.", (1, 10_000))
