"""Training fusion on what the other two estimators really output."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from posefusion_ros.errors import PosefusionError
from posefusion_ros.networks.model_file import count_parameters, find_model, read_description
from posefusion_ros.settings.fusion_training import FusionTrainSettings
from posefusion_ros.training.fusion.gains import gains_task
from posefusion_ros.training.fusion.pgo import pgo_task
from posefusion_ros.training.fusion.recording import simulated_recordings, unseen_recordings
from posefusion_ros.training.fusion.variants import Recording
from posefusion_ros.training.fusion.windows import windows_task
from posefusion_ros.training.task import Job, Task
from posefusion_ros.training.trainer import train

TASKS = {"gains": gains_task, "offset": windows_task, "paper": windows_task, "weights": pgo_task}
FINE_TUNING = 0.1
"""The factor on the learning rate."""


def prepare(job: Job[FusionTrainSettings]) -> Task:
    if not job.drives:
        if job.settings.head == "paper" or job.settings.absolute == "apr":
            raise PosefusionError("the paper's head and APR each belong to one site; give drives and their --site")
        return _task(simulated_recordings(range(job.settings.simulated_sites), job.cache), job)
    if job.site is None:
        raise PosefusionError("fusion learns from drives localized in a Site; give --site")
    return _task([samples for drive in job.drives for samples in unseen_recordings(job.site, drive, job.settings.absolute)], job)


def fit_fusion(recordings: Sequence[Recording], out: Path, settings: FusionTrainSettings) -> int:
    """Train a new model on estimates from any source, write it to `out`, and count its parameters."""
    train(settings, [], out, prepare=partial(_task, recordings))
    return count_parameters(out)


def _task(recordings: Sequence[Recording], job: Job[FusionTrainSettings]) -> Task:
    if not any(sample.fix for samples in recordings for sample in samples):
        raise PosefusionError("no frame of the drives was localized; give drives of the mapped area")
    settings = job.settings
    if settings.start_from and _is_outdated(read_description(Path(settings.start_from), settings.kind)):
        raise PosefusionError(
            f"{settings.start_from} has an earlier release's inputs; it still runs, but to train, leave out --start-from"
        )
    cuts = [(samples, int((~job.held_back(len(samples))).sum())) for samples in recordings if samples]
    training, held_back = [samples[:cut] for samples, cut in cuts], [samples[cut:] for samples, cut in cuts if samples[cut:]]
    task = TASKS[settings.chosen_head](job, training, held_back)
    shipped = find_model(settings.stem, "", None)
    as_shipped = shipped.exists() and settings.head in ("auto", "gains") and not (settings.units or settings.layers)
    if job.load_start(task.network, shipped if job.drives and as_shipped else None):
        return replace(task, learning_rate=FINE_TUNING * task.learning_rate)
    return task


def _is_outdated(description: dict[str, Any]) -> bool:
    head = description.get("head", "gains")
    return (head == "gains" and "evidence" not in description) or (head == "offset" and not description["normalization"])
