"""The settings that the trainer takes for every kind of model, and their presets."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from posefusion_ros.errors import PosefusionError
from posefusion_ros.files import CONFIG
from posefusion_ros.settings.declaration import DeviceSettings, setting
from posefusion_ros.settings.texts import typed_values

T = TypeVar("T", bound="TrainSettings")


@dataclass(frozen=True)
class TrainSettings(DeviceSettings):
    """Each kind of model derives its own group, which names the kind and declares `model` again with its choices."""

    kind: ClassVar[str] = ""
    """The folder in `training` that prepares it, and the name of its presets, config/train_KIND.yaml."""

    model: str = setting("", "The network.")
    steps: int = setting(1000, "Optimizer steps.", (1, 10_000_000))
    seed: int = setting(0, "Seed of the initial weights and the order of the data.", (0, 2**32 - 1))
    start_from: str = setting("", "A model file of the same network to fine-tune.")
    simulated_sites: int = setting(20, "Sites to simulate when no drive is given.", (1, 10_000))
    batch: int = setting(0, "Examples in a step, on each process; 0 takes the network's own.", (0, 100_000))
    optimizer: str = setting("adam", "The optimizer; sgd has a momentum of 0.9.", choices=("adam", "adamw", "nadam", "sgd"))
    learning_rate: float = setting(0.0, "The highest learning rate; 0 takes the network's own.", (0.0, 10.0))
    schedule: str = setting("linear", "linear warms up and then falls to nothing.", choices=("linear", "constant"))
    weight_decay: float = setting(0.0, "The optimizer's weight decay.", (0.0, 1.0))
    max_gradient: float = setting(1.0, "Longer gradients are cut to this norm; 0 cuts none.", (0.0, 1e6))
    validation_share: float = setting(0.1, "Share of each drive's time that is held back for validation.", (0.0, 0.5))
    validations: int = setting(10, "How often in a run the validation loss is taken.", (1, 100_000))
    keep: str = setting("last", "Export the last weights, or those of the lowest validation loss.", choices=("last", "best"))
    precision: str = setting("auto", "Mixed uses 16 bits where safe; auto is mixed on CUDA.", choices=("auto", "mixed", "full"))
    threads: int = setting(1, "CPU threads; 0 takes every core. With one, a seed repeats exactly.", (0, 1024))

    @property
    def stem(self) -> str:
        """Of the model's file in a Site."""
        return self.kind

    @property
    def faster_on_cuda(self) -> bool:
        """What `auto` goes by. A step that is many tiny operations in a row gains nothing from a GPU."""
        return True

    @classmethod
    def preset(cls: type[T], file: Path | None = None, **given: Any) -> T:
        """The model's shipped preset, changed by the user's `file` of settings, and that by what is `given`."""
        import yaml

        given = (cls._read(file) if file else {}) | given
        shipped, model = CONFIG / f"train_{cls.kind}.yaml", given.get("model") or cls.model
        presets = yaml.safe_load(shipped.read_bytes()) if shipped.exists() else {}
        return cls(**presets.get(model, {}) | given | {"model": model})

    @classmethod
    def _read(cls, file: Path) -> dict[str, Any]:
        from posefusion_ros.text_files import read_yaml

        if not isinstance(texts := read_yaml(file) or {}, dict):
            raise PosefusionError(f"{file} holds no settings; write one on each line, such as `steps: 300`")
        return typed_values(texts, str(file), cls)
