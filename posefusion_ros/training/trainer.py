"""From drives, or the simulated curriculum, to an exported and checked model file."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from tqdm import tqdm

from posefusion_ros.drives.drive import Drive
from posefusion_ros.errors import PosefusionError
from posefusion_ros.fusion.network import EVIDENCE, LAYERS, UNITS, FusionNetwork
from posefusion_ros.mapping.site import Site, load_site
from posefusion_ros.networks.model_file import Model, find_model, read_weights, save_model
from posefusion_ros.relative.estimator import RelativeEstimator
from posefusion_ros.relative.network import RprNetwork, blank_memory
from posefusion_ros.settings import RelativeSettings, TrainSettings
from posefusion_ros.training.fusion import record_estimates, train_fusion
from posefusion_ros.training.rpr import record_flow, train_rpr

MODEL_NAMES = {"rpr": "flow-gru", "fusion": "trnn"}
PRETRAINING_RATE, FINE_TUNING_RATE = 1e-2, 1e-3


def train(kind: str, drives: Sequence[Drive], site: Path | None, out: Path, settings: TrainSettings, cache: Path) -> None:
    """Fine-tune the shipped model on `drives`, or with none, train a new one on simulated sites kept in `cache`."""
    if settings.model not in ("", MODEL_NAMES[kind]):
        raise PosefusionError(f"there is no {kind} model named {settings.model!r}; use {MODEL_NAMES[kind]}")
    if kind == "fusion" and drives and site is None:
        raise PosefusionError("fusion learns from drives localized in a Site; give --site")
    # One thread makes a seed repeat exactly, and is as fast on tensors this small.
    torch.set_num_threads(1)
    torch.manual_seed(settings.seed)
    network = RprNetwork() if kind == "rpr" else FusionNetwork()
    if drives:
        network.load_state_dict(read_weights(find_model(kind, "", None)))
    schedule = settings.steps, settings.seed, FINE_TUNING_RATE if drives else PRETRAINING_RATE

    examples: Iterable[tuple[Site | None, Drive]]
    if drives:
        mapped = load_site(site) if site and kind == "fusion" else None
        examples = [(mapped, drive) for drive in drives]
    else:
        examples = _simulated(settings.simulated_sites, cache, with_sites=kind == "fusion")
    if isinstance(network, RprNetwork):
        runs = [run for _, drive in examples for run in record_flow(drive)]
        train_rpr(network, runs, *schedule)
        probe: Sequence[Tensor] = runs[0][0][1:2], runs[0][1][1:2], *blank_memory(1)
    else:
        odometer = RelativeEstimator(RelativeSettings(), site)
        train_fusion(network, [record_estimates(known, drive, odometer) for known, drive in examples if known], *schedule)
        probe = torch.randn(1, EVIDENCE), torch.randn(1, LAYERS, UNITS)

    source = " ".join(drive.path.name for drive in drives) or f"--simulated-sites {settings.simulated_sites}"
    command = f"posefusion train {kind} {source} --steps {settings.steps} --seed {settings.seed}"
    save_model(network, out, {"kind": kind, "model": MODEL_NAMES[kind], "command": command})
    _check_export(network, Model(out, kind, "cpu"), probe)


def _simulated(count: int, cache: Path, with_sites: bool) -> Iterator[tuple[Site | None, Drive]]:
    from posefusion_ros.training.curriculum import make_lesson

    for number in tqdm(range(count), "Simulated sites", unit="", disable=None):
        lesson = make_lesson(number, cache)
        site = lesson.site() if with_sites else None
        yield from ((site, drive) for drive in lesson.drives())


@torch.no_grad()
def _check_export(network: nn.Module, exported: Model, probe: Sequence[Tensor]) -> None:
    for trained, reloaded in zip(network(*probe), exported(*probe), strict=True):
        if not torch.allclose(trained, reloaded, rtol=1e-3, atol=1e-5):
            raise PosefusionError(
                "the exported model differs from the trained one, so it was not kept; try another torch release"
            )
