"""A model's file: a TorchScript archive that also holds its description and plain weights. All TorchScript use is here."""

import io
import json
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

# torch 2.16 no longer offers these as torch.jit.load and so on. They are in these modules in every release that setup.py admits.
from torch.jit import _freeze, _script, _serialization, _trace

from posefusion_ros.errors import PosefusionError
from posefusion_ros.files import MODELS, site_model_path
from posefusion_ros.geometry.pose import Array
from posefusion_ros.networks.devices import CPU, CUDA, choose_device, first_line, leave_cuda

FORMAT_VERSION = 2
"""In format 1, an APR model held training views in place of a map."""
DESCRIPTION, WEIGHTS, ARRAYS = "model.json", "weights.npz", "arrays.npz"
FEWEST_PARAMETERS_FOR_CUDA = 3_000_000
"""Under `auto`. One frame of a smaller network is too little work to pay for launching it on a GPU."""


def find_model(kind: str, chosen: str, site: Path | None) -> Path:
    if chosen:
        return Path(chosen)
    if site and site_model_path(site, kind).exists():
        return site_model_path(site, kind)
    return MODELS / f"{kind}.pt"


@contextmanager
def _deprecation_hidden() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=r".*torch\.jit\..*(deprecated|not supported)")
        yield


def save_model(
    network: nn.Module,
    path: Path,
    description: dict[str, Any],
    trace_on: Sequence[Tensor] = (),
    arrays: dict[str, Array] | None = None,
    frozen: bool = False,
) -> None:
    """Compile the network or, given inputs, trace it."""
    extras = {
        DESCRIPTION: json.dumps({"version": FORMAT_VERSION, **description}).encode(),
        WEIGHTS: _packed({name: value.cpu().numpy() for name, value in network.state_dict().items()}),
        **({ARRAYS: _packed(arrays)} if arrays else {}),
    }
    archive = io.BytesIO()  # Given a file, torch would report a full disk as a RuntimeError.
    with _deprecation_hidden():
        # The trainer compares the reloaded file with the network, which catches what these warn of.
        warnings.simplefilter("ignore", torch.jit.TracerWarning)
        script = _trace.trace(network, tuple(trace_on), check_trace=False) if trace_on else _script.script(network)
        _serialization.save(_freeze.freeze(script.eval()) if frozen else script, archive, extras)
    _write_without_source_paths(archive, path)


def _packed(arrays: dict[str, Any]) -> bytes:
    np.savez(packed := io.BytesIO(), **arrays)
    return packed.getvalue()


def _write_without_source_paths(archive: io.BytesIO, path: Path) -> None:
    """TorchScript's debug records name the files of the machine that trained the model."""
    with zipfile.ZipFile(archive) as full, zipfile.ZipFile(path, "w") as stripped:
        for member in full.infolist():
            if not member.filename.endswith(".debug_pkl"):
                stripped.writestr(member, full.read(member))


@contextmanager
def _damage_named(path: Path) -> Iterator[None]:
    if not path.is_file():
        raise PosefusionError(f"the model {path} does not exist; give a file made by `posefusion train`")
    try:
        yield
    except PermissionError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, OSError, RuntimeError, TypeError, ValueError) as error:
        raise PosefusionError(f"{path} is damaged or is not a model; copy it again or run `posefusion train`") from error


def _read_extra(path: Path, name: str) -> bytes:
    # Reading every member checks its CRC, which torch does not.
    with zipfile.ZipFile(path) as archive:
        return {Path(member).name: archive.read(member) for member in archive.namelist()}[name]


def read_description(path: Path, kind: str | None = None) -> dict[str, Any]:
    with _damage_named(path):
        description: dict[str, Any] = json.loads(_read_extra(path, DESCRIPTION))
        newer = description["version"] > FORMAT_VERSION
    if newer:
        raise PosefusionError(
            f"{path} has model format {description['version']}, and this release reads up to {FORMAT_VERSION}; "
            "upgrade posefusion_ros"
        )
    if kind and description["kind"] != kind:
        raise PosefusionError(f"{path} is a model for {description['kind']}; give one made by `posefusion train {kind}`")
    return description


def read_arrays(path: Path, member: str = ARRAYS) -> dict[str, Array]:
    with _damage_named(path), np.load(io.BytesIO(_read_extra(path, member)), allow_pickle=False) as stored:
        return dict(stored)


def read_weights(path: Path) -> dict[str, Tensor]:
    return {name: torch.from_numpy(value) for name, value in read_arrays(path, WEIGHTS).items()}


def count_parameters(path: Path) -> int:
    """Without the running statistics of batch normalization."""
    return sum(value.numel() for name, value in read_weights(path).items() if not name.endswith(("_mean", "_var", "_tracked")))


def describe_model(path: Path) -> str:
    described, parameters = read_description(path), count_parameters(path)
    lines = f"Model for {described['kind']}: {described['model']}, {parameters} parameters", f"Made by: {described['command']}"
    return "\n".join([*lines, *filter(None, [described.get("summary")])])


class Model:
    """A loaded model that takes and returns CPU tensors, wherever it runs. So it can leave a failing GPU between two calls."""

    def __init__(self, path: Path, kind: str, device: str) -> None:
        self.description, self._path, self._asked = read_description(path, kind), path, device
        # These networks are far too small to gain from a thread pool.
        torch.set_num_threads(1)
        # The CPU comes first, so that a damaged file and a failing GPU are told apart.
        with _damage_named(path):
            self._load(CPU)
        if choose_device(device, count_parameters(path) >= FEWEST_PARAMETERS_FOR_CUDA) == CUDA:
            try:
                self._load(CUDA)
            except RuntimeError as error:
                self._leave_cuda(error)

    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        try:
            # The optimizing executor recompiles during the first frames, which stalls them.
            with torch.inference_mode(), torch.jit.optimized_execution(False):
                outputs = self._script(*(value.to(self.device) for value in inputs))
            return tuple(output.cpu() for output in as_tuple(outputs))
        except RuntimeError as error:
            if self.device == CPU:
                raise
            self._leave_cuda(error)
        return self(*inputs)

    def _load(self, device: torch.device) -> None:
        with _deprecation_hidden():
            self._script, self.device = _serialization.load(self._path, device).eval(), device

    def _leave_cuda(self, error: RuntimeError) -> None:
        self._load(leave_cuda(self._asked, f"{self._path} fails on CUDA ({first_line(error)})"))


def as_tuple(outputs: Tensor | Sequence[Tensor]) -> tuple[Tensor, ...]:
    return (outputs,) if isinstance(outputs, Tensor) else tuple(outputs)
