"""What passes between the trainer and a kind of model, whose `course` module has `prepare(job: Job) -> Task`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from tqdm import tqdm

from posefusion_ros.drives.drive import Drive
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.pose import Array
from posefusion_ros.mapping.site import Site
from posefusion_ros.networks.model_file import read_description, read_weights
from posefusion_ros.settings import TrainSettings

S = TypeVar("S", bound=TrainSettings)


@dataclass(frozen=True)
class Job(Generic[S]):
    settings: S
    drives: Sequence[Drive]
    site: Path | None
    cache: Path
    device: torch.device
    random: Generator
    """Draw batches from this or from torch. Both are seeded for each step and process, so a resumed run draws the same."""

    def simulated(self, with_sites: bool = False) -> Iterator[tuple[Site | None, Drive]]:
        """The curriculum's drives, for a job that has none of its own."""
        from posefusion_ros.training.curriculum import make_lesson

        for number in tqdm(range(self.settings.simulated_sites), "Simulated sites", unit="", disable=None):
            lesson = make_lesson(number, self.cache)
            site = lesson.site() if with_sites else None
            yield from ((site, drive) for drive in lesson.drives())

    def held_back(self, count: int, stretches: int = 1) -> Array:
        """Which of `count` things in order of time are for validation: the end of each of so many equal stretches."""
        return np.asarray(np.arange(count) * stretches % count >= count * (1 - self.settings.validation_share))

    def load_start(self, network: nn.Module, otherwise: Path | None = None) -> bool:
        """Load the weights of `start_from` or, without that, of `otherwise`. False if there is neither."""
        if not (path := Path(self.settings.start_from) if self.settings.start_from else otherwise):
            return False
        made_by = read_description(path, self.settings.kind)["command"]
        try:
            network.load_state_dict(read_weights(path))
        except RuntimeError as error:
            raise PosefusionError(f"{path} holds another network; give the model and sizes that made it: {made_by}") from error
        return True

    @property
    def half(self) -> torch.dtype | None:
        """The 16-bit type of mixed precision, if that is on."""
        on_cuda = self.device.type == "cuda"
        if self.settings.precision == "full" or (self.settings.precision == "auto" and not on_cuda):
            return None
        return torch.float16 if on_cuda and torch.cuda.get_device_capability()[0] < 8 else torch.bfloat16

    def autocast(self) -> torch.autocast:
        """Wrap the layers that bear 16 bits in this. Coordinates and filters don't."""
        return torch.autocast(self.device.type, self.half, enabled=self.half is not None)


@dataclass(frozen=True)
class Export:
    network: nn.Module
    """Returns a tensor or a tuple of them. Its `state_dict` is stored beside the script."""
    probes: Sequence[Sequence[Tensor]]
    """Sets of inputs on which the reloaded file must agree with the network."""
    description: dict[str, Any] = field(default_factory=dict)
    """JSON values that the estimator finds in `Model.description`."""
    traced: bool = False
    """Trace it on the first probe, for a network that TorchScript cannot compile."""
    frozen: bool = False
    """Fold the weights into the script, which runs a small network a little faster."""
    arrays: dict[str, Array] = field(default_factory=dict)
    """What the estimator needs besides the network, and finds with `read_arrays`."""


@dataclass(frozen=True)
class Task:
    network: nn.Module
    """Holds every trained parameter, and is on the device where its data is."""
    next_loss: Callable[[], Tensor]
    """Of the next batch. Called in training mode."""
    validation_loss: Callable[[], Tensor] | None
    """Of the same held-back data each time. Called in evaluation mode, without gradients."""
    export: Callable[[], Export]
    """Called once at the end, in evaluation mode, without gradients."""
    learning_rate: float
    """Unless the settings give one."""
