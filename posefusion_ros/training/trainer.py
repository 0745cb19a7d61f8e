"""From drives, or the simulated curriculum, to an exported and checked model file."""

import hashlib
import shlex
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch

from posefusion_ros.drives.drive import Drive
from posefusion_ros.errors import PosefusionError
from posefusion_ros.extras import import_extra
from posefusion_ros.files import naming_full_disk, staged
from posefusion_ros.networks.devices import choose_device
from posefusion_ros.networks.model_file import Model, as_tuple, save_model
from posefusion_ros.settings import TrainSettings
from posefusion_ros.training import team
from posefusion_ros.training.fitting import Curve, Fitting, Progress
from posefusion_ros.training.task import Export, Job, Task

MACHINE_SETTINGS = ("device", "threads")
"""A run may resume with other values of these."""


def train(
    settings: TrainSettings,
    drives: Sequence[Drive],
    out: Path,
    site: Path | None = None,
    cache: Path | None = None,
    overwrite: bool = False,
    curves: Path | None = None,
    prepare: Callable[[Job[Any]], Task] | None = None,
) -> Progress:
    """Write the model to `out`, whole and checked or not at all. The same call resumes a run that was killed.

    `prepare` takes the place of the kind's own, for a caller that holds the data already.
    """
    device, checkpoint = choose_device(settings.device, settings.faster_on_cuda), _checkpoint_path(settings, drives, out)
    with ExitStack() as stack:
        stack.enter_context(_full_gpu_named())
        stack.enter_context(team.joined(device))
        draft = None if team.rank() else stack.enter_context(staged(out, overwrite))
        curve = _tensorboard(curves, stack) if curves and draft else lambda *_: None
        cache = cache or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cache = cache / f"process-{team.rank()}" if team.rank() else cache
        torch.set_num_threads(threads := settings.threads or torch.get_num_threads())
        torch.manual_seed(settings.seed)
        job = Job(settings, drives, site, cache, device, np.random.default_rng(settings.seed))
        with naming_full_disk(f"the data could not be prepared in {cache}"):
            task = (prepare or import_module(f"posefusion_ros.training.{settings.kind}.course").prepare)(job)
        # Loading a model to prepare the data has left torch with one thread.
        torch.set_num_threads(threads)
        progress = Fitting(task, job, checkpoint, curve, team.from_leader(out.exists())).run()
        if draft:
            with torch.no_grad(), naming_full_disk(f"{out} was not written"):
                _write(task.export(), draft, settings, drives)
    if draft:
        checkpoint.unlink(missing_ok=True)
    return progress


@contextmanager
def _full_gpu_named() -> Iterator[None]:
    try:
        yield
    except torch.cuda.OutOfMemoryError as error:
        raise PosefusionError("the GPU's memory is full; lower --batch, or give --device cpu") from error


def _checkpoint_path(settings: TrainSettings, drives: Sequence[Drive], out: Path) -> Path:
    """Named for its settings and drives, so that no other run takes it up or replaces it."""
    chosen = [value for name, value in asdict(settings).items() if name not in MACHINE_SETTINGS]
    run = repr([chosen, [(drive.path.resolve(), len(drive), drive.camera) for drive in drives]])
    return out.with_name(f"{out.name}.{hashlib.sha256(run.encode()).hexdigest()[:8]}.checkpoint")


def _tensorboard(folder: Path, stack: ExitStack) -> Curve:
    stack.enter_context(naming_full_disk(f"the curves in {folder} were not written"))
    curve: Curve = stack.enter_context(import_extra("torch.utils.tensorboard", "train").SummaryWriter(folder)).add_scalar
    return curve


def _write(export: Export, path: Path, settings: TrainSettings, drives: Sequence[Drive]) -> None:
    network, probes = export.network.cpu().eval(), [[value.cpu() for value in probe] for probe in export.probes]
    # Of the user's files, only the names go into the model.
    names: dict[str, Any] = {name: Path(value).name for name, value in asdict(settings).items() if "/" in str(value)}
    settings = replace(settings, **names)
    made = {"kind": settings.kind, "model": settings.model, "command": _command(settings, drives), "settings": asdict(settings)}
    save_model(network, path, made | export.description, probes[0] if export.traced else (), export.arrays, export.frozen)
    reloaded = Model(path, settings.kind, "cpu")
    for probe in probes:
        for trained, exported in zip(as_tuple(network(*probe)), reloaded(*probe), strict=True):
            if not trained.isfinite().all():
                raise PosefusionError("the trained network's output is not finite, so it was not kept; lower --learning-rate")
            if trained.shape != exported.shape or not torch.allclose(trained, exported, rtol=1e-3, atol=1e-4):
                raise PosefusionError(
                    "the exported model differs from the trained one, so it was not kept; try another torch release"
                )


def _command(settings: TrainSettings, drives: Sequence[Drive]) -> str:
    usual = asdict(settings.preset(model=settings.model)) | {"model": type(settings).model}
    always = ("steps", "seed") if drives else ("simulated_sites", "steps", "seed")
    words = ["posefusion", "train", settings.kind, *(drive.path.name for drive in drives)]
    values = asdict(settings)
    for name in dict.fromkeys([*always, *values]):
        if name in always or (values[name] != usual[name] and name not in MACHINE_SETTINGS):
            option, value = name.replace("_", "-"), values[name]
            words += [f"--{option}" if value else f"--no-{option}"] if isinstance(value, bool) else [f"--{option}", str(value)]
    return shlex.join(words)
