"""The optimization loop that all networks share."""

import io
import logging
import pickle
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from posefusion_ros.errors import PosefusionError
from posefusion_ros.files import staged
from posefusion_ros.training import team
from posefusion_ros.training.task import Job, Task

OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adam": partial(torch.optim.Adam, fused=True),
    "adamw": partial(torch.optim.AdamW, fused=True),
    "nadam": partial(torch.optim.NAdam, foreach=True),
    "sgd": partial(torch.optim.SGD, momentum=0.9, fused=True),
}
WARM_UP_STEPS, LAST_RATE_SHARE = 20, 0.02
CHECKPOINT_SECONDS = 60.0
MAX_BAD_STEP_SHARE, MAX_BAD_STEPS_IN_A_ROW = 0.1, 50
STEPS_IN_MEAN_LOSS = 50
MAX_RISE, MAX_RISE_WHEN_REPLACING = 9.0, 0.25
"""Of the loss over a run, as a share of the first. A few trial steps often raise it; they must not replace a model."""
Curve = Callable[[str, float, int], object]
"""Takes a curve's name, a value and the step."""


@dataclass
class Progress:
    step: int = 0
    bad_steps: int = 0
    first_loss: float = np.nan
    loss: float = np.nan
    """A running mean."""
    first_validation: float = np.nan
    validation: float = np.nan
    best_validation: float = np.inf
    best_weights: dict[str, Tensor] | None = None

    @property
    def validated(self) -> bool:
        return not np.isnan(self.validation)


class Fitting:
    def __init__(self, task: Task, job: Job[Any], checkpoint: Path, curve: Curve, replacing: bool) -> None:
        self._max_rise = MAX_RISE_WHEN_REPLACING if replacing else MAX_RISE
        self._task, self._job, self._checkpoint, self._curve = task, job, checkpoint, curve
        self._settings = settings = job.settings
        self._parameters = [parameter for parameter in task.network.parameters() if parameter.requires_grad]
        self._optimizer = OPTIMIZERS[settings.optimizer](self._parameters, weight_decay=settings.weight_decay)
        self._scaler = torch.amp.GradScaler(enabled=job.half == torch.float16 and self._parameters[0].is_cuda)
        self._progress, self._bad_in_a_row = Progress(), 0

    def run(self) -> Progress:
        """Train from the checkpoint, if there is one, and leave the weights to keep in the network."""
        self._restore(team.from_leader(self._read_checkpoint() or self._state()))
        progress, steps, saved_at = self._progress, self._settings.steps, time.monotonic()
        if not progress.step:
            progress.first_validation = self._validate()
        with tqdm(None, "Training", steps, initial=progress.step, unit=" steps", disable=bool(team.rank()) or None) as bar:
            while progress.step < steps:
                self._step()
                # True at evenly spaced steps, the last among them.
                if progress.step * self._settings.validations % steps < self._settings.validations:
                    self._validate()
                    bar.set_postfix_str(f"loss {progress.loss:.4g}, validation {progress.validation:.4g}", refresh=False)
                if time.monotonic() - saved_at >= CHECKPOINT_SECONDS and not team.rank():
                    self._write_checkpoint()
                    saved_at = time.monotonic()
                bar.update()
        self._conclude()
        return progress

    def _step(self) -> None:
        settings, progress = self._settings, self._progress
        self._job.random.bit_generator.state = np.random.PCG64([settings.seed, team.rank(), progress.step]).state
        torch.manual_seed(int(self._job.random.integers(2**63)))
        rate = settings.learning_rate or self._task.learning_rate
        if settings.schedule == "linear":
            rate *= min((progress.step + 1) / WARM_UP_STEPS, 1 + LAST_RATE_SHARE - progress.step / settings.steps)
        self._optimizer.param_groups[0]["lr"] = rate
        self._optimizer.zero_grad()
        self._task.network.train()
        loss = self._task.next_loss()
        self._scaler.scale(loss).backward()
        # A loss in float64 is worked out on the CPU, wherever the network is.
        loss = loss.detach().to(self._parameters[0].device, torch.float32)
        team.average([loss, *(parameter.grad for parameter in self._parameters if parameter.grad is not None)])
        self._scaler.unscale_(self._optimizer)
        progress.step += 1
        if nn.utils.clip_grad_norm_(self._parameters, settings.max_gradient or 1e30, foreach=True).isfinite() and loss.isfinite():
            self._scaler.step(self._optimizer)
            self._record(loss.item(), rate)
        else:
            progress.bad_steps, self._bad_in_a_row = progress.bad_steps + 1, self._bad_in_a_row + 1
            # The scaler finds its range by overflowing a few times.
            allowed = MAX_BAD_STEP_SHARE * settings.steps + 16 * self._scaler.is_enabled()
            if progress.bad_steps > allowed or self._bad_in_a_row > MAX_BAD_STEPS_IN_A_ROW:
                raise self._diverged("its gradients are not finite")
        self._scaler.update()

    def _record(self, loss: float, rate: float) -> None:
        progress, self._bad_in_a_row = self._progress, 0
        good_steps = progress.step - progress.bad_steps
        if good_steps == 1:
            progress.first_loss = progress.loss = loss
        progress.loss += (loss - progress.loss) / min(good_steps, STEPS_IN_MEAN_LOSS)
        self._curve("loss/training", loss, progress.step)
        self._curve("learning_rate", rate, progress.step)

    @torch.no_grad()
    def _validate(self) -> float:
        progress, network = self._progress, self._task.network.eval()
        if self._task.validation_loss:
            progress.validation = team.from_leader(float(self._task.validation_loss()))
            self._curve("loss/validation", progress.validation, progress.step)
        if self._settings.keep == "best" and progress.step and progress.validation < progress.best_validation:
            progress.best_validation, progress.best_weights = progress.validation, _copied(network)
        return progress.validation

    def _conclude(self) -> None:
        progress, network = self._progress, self._task.network.eval()
        if progress.best_weights:
            network.load_state_dict(progress.best_weights)
            progress.validation = progress.best_validation
        validated = self._task.validation_loss is not None
        first, last = (progress.first_validation, progress.validation) if validated else (progress.first_loss, progress.loss)
        change = f"the {'validation' if validated else 'training'} loss went from {first:.4g} to {last:.4g}"
        if not np.isfinite(last) or last > first + self._max_rise * max(abs(first), 1):
            raise self._diverged(change)
        if validated and last > first and not team.rank():
            logging.warning(f"{change}, so this model may be worse than the one it started from; give more drives")

    def _diverged(self, sign: str) -> PosefusionError:
        self._checkpoint.unlink(missing_ok=True)
        return PosefusionError(
            f"training diverged ({sign}), so no model was written; lower --learning-rate or check the drives' reference poses"
        )

    def _state(self) -> dict[str, Any]:
        return {
            "network": _copied(self._task.network),
            "optimizer": self._optimizer.state_dict(),
            "scaler": self._scaler.state_dict(),
            "progress": asdict(self._progress),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self._task.network.load_state_dict(state["network"])
        self._optimizer.load_state_dict(state["optimizer"])
        if state["scaler"]:
            self._scaler.load_state_dict(state["scaler"])
        self._progress = Progress(**state["progress"])

    def _write_checkpoint(self) -> None:
        # Given a file, torch would report a full disk as a RuntimeError.
        torch.save(self._state(), state := io.BytesIO())
        with staged(self._checkpoint, overwrite=True) as draft:
            draft.write_bytes(state.getbuffer())

    def _read_checkpoint(self) -> dict[str, Any] | None:
        if team.rank() or not self._checkpoint.exists():
            return None
        try:
            state: dict[str, Any] = torch.load(self._checkpoint, "cpu", weights_only=True)
        except (EOFError, OSError, RuntimeError, pickle.UnpicklingError) as error:
            raise PosefusionError(f"the checkpoint {self._checkpoint} is damaged; remove it to start again") from error
        logging.warning(f"resuming at step {state['progress']['step']} from {self._checkpoint}")
        return state


def _copied(network: nn.Module) -> dict[str, Tensor]:
    return {name: value.to("cpu", copy=True) for name, value in network.state_dict().items()}
