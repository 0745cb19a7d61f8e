"""What the trainer does for every kind of model."""

import itertools
import resource
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from toy_training import ToySettings, slopes_under_torchrun, train_line

from posefusion_ros.cli.main import main
from posefusion_ros.cli.train import KINDS
from posefusion_ros.errors import DiskFullError, PosefusionError
from posefusion_ros.files import CONFIG
from posefusion_ros.networks.model_file import Model, read_description, read_weights
from posefusion_ros.settings.apr_training import AprTrainSettings
from posefusion_ros.training import fitting, team, trainer
from posefusion_ros.training.task import Job


def slope(path):
    return read_weights(path)["weight"].item()


@pytest.mark.parametrize("chosen", [{"optimizer": name} for name in fitting.OPTIMIZERS] + [{"precision": "mixed"}])
def test_it_fits_and_exports(chosen, tmp_path):
    train_line(tmp_path / "line.pt", **chosen)
    assert Model(tmp_path / "line.pt", "toy", "cpu")(torch.tensor([2.0]))[0].item() == pytest.approx(6, abs=0.2)


def test_a_killed_run_resumes_to_the_same_weights_and_no_other_run_takes_it_up(tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "CHECKPOINT_SECONDS", 0)
    calls = itertools.count(1)

    def die_once():
        if next(calls) == 8:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_line(tmp_path / "killed.pt", each_step=die_once, steps=12)
    (checkpoint,) = tmp_path.iterdir()
    train_line(tmp_path / "killed.pt", steps=12, seed=1)
    (tmp_path / "killed.pt").rename(tmp_path / "other.pt")
    train_line(tmp_path / "killed.pt", each_step=die_once, steps=12)
    train_line(tmp_path / "whole.pt", steps=12)
    assert next(calls) == 8 + 5 + 1 and not checkpoint.exists()
    assert slope(tmp_path / "killed.pt") == slope(tmp_path / "whole.pt") != slope(tmp_path / "other.pt")


@pytest.mark.parametrize("fault", [{"target": np.nan}, {"learning_rate": 10.0, "optimizer": "sgd", "schedule": "constant"}])
def test_a_diverged_run_leaves_the_good_model(fault, tmp_path):
    train_line(out := tmp_path / "line.pt")
    good = out.read_bytes()
    with pytest.raises(PosefusionError, match="diverged"):
        train_line(out, options={"overwrite": True}, **fault)
    assert out.read_bytes() == good and list(tmp_path.iterdir()) == [out]


@pytest.mark.parametrize("checkpoint_seconds", [0, 60])
def test_a_full_disk_is_named_and_leaves_the_good_model(checkpoint_seconds, tmp_path, monkeypatch):
    train_line(out := tmp_path / "line.pt")
    good, limits = out.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    monkeypatch.setattr(fitting, "CHECKPOINT_SECONDS", checkpoint_seconds)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))
    try:
        with pytest.raises(DiskFullError):
            train_line(out, options={"overwrite": True})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert out.read_bytes() == good and list(tmp_path.iterdir()) == [out]


def test_an_export_that_differs_is_not_kept(tmp_path):
    class Branching(torch.nn.Linear):
        def forward(self, x):
            return super().forward(x) + (1 if x.numel() == 1 and x.sum() < 0 else 0)

    with pytest.raises(PosefusionError, match="differs"):
        train_line(tmp_path / "line.pt", network=Branching(1, 1))
    assert not list(tmp_path.iterdir())


def test_curves_reach_tensorboard_and_the_best_weights_can_be_kept(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    train_line(tmp_path / "line.pt", options={"curves": tmp_path / "curves"}, keep="best", learning_rate=1.0, schedule="constant")
    curves = events.EventAccumulator(str(tmp_path / "curves")).Reload()
    validations = [event.value for event in curves.Scalars("loss/validation")]
    assert (len(curves.Scalars("loss/training")), len(validations)) == (100, 11)
    kept = (Model(tmp_path / "line.pt", "toy", "cpu")(torch.ones(1))[0].item() - 3) ** 2
    assert kept == pytest.approx(min(validations), abs=1e-6) and kept < validations[-1]


def test_two_processes_average_their_gradients_and_write_one_model(tmp_path):
    slopes = slopes_under_torchrun(tmp_path, 2, "cpu")
    assert slopes == [slope(tmp_path / "line.pt")] * 2 and slopes[0] == pytest.approx(4, abs=0.4)


def test_a_torch_without_distributed_trains_alone_and_refuses_torchrun(tmp_path, monkeypatch):
    monkeypatch.setattr(team, "distributed", SimpleNamespace(is_available=lambda: False))
    train_line(tmp_path / "line.pt")
    assert slope(tmp_path / "line.pt") == pytest.approx(3, abs=0.3)
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "run")
    with pytest.raises(PosefusionError, match="train without torchrun"):
        train_line(tmp_path / "other.pt")


@settings(derandomize=True, deadline=None)
@given(st.integers(200, 3000), st.floats(0, 0.5), st.integers(1, 10))
def test_validation_takes_whole_stretches_of_time(count, share, stretches):
    held = Job(ToySettings(validation_share=share), [], None, Path(), torch.device("cpu"), None).held_back(count, stretches)
    assert abs(held.sum() - share * count) <= stretches + 1e-6
    assert not held[0] and np.diff(held).sum() < 2 * stretches


def test_every_shipped_preset_is_valid():
    for path in CONFIG.glob("train_*.yaml"):
        for model, values in yaml.safe_load(path.read_text()).items():
            made = KINDS[path.stem.removeprefix("train_")].preset(model=model)
            assert made == replace(made, **values) and all(
                type(value) is type(getattr(type(made), name)) for name, value in values.items()
            )


def test_options_beat_the_users_preset_which_beats_the_models(tmp_path, monkeypatch):
    (tmp_path / "mine.yaml").write_text("model: vnlstm\r\nlearning-rate: 1e-3\r\nbatch: 8\r\n", encoding="utf-8-sig")
    train_line(tmp_path / "line.pt", steps=1)
    seen = []
    monkeypatch.setattr(trainer, "train", lambda settings, *_: seen.append(settings) or fitting.Progress())
    assert (
        main(["train", "apr", "--out", str(tmp_path / "line.pt"), "--preset", str(tmp_path / "mine.yaml"), "--batch", "32"]) == 0
    )
    assert (seen[0].optimizer, seen[0].learning_rate, seen[0].batch) == ("nadam", 1e-3, 32)


@pytest.mark.parametrize(
    ("text", "cause"), [("stepz: 3", "stepz"), ("steps: many", "many"), ("steps: [1]", "whole number"), ("- 1", "no settings")]
)
def test_a_bad_preset_names_the_cause(text, cause, tmp_path):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(PosefusionError, match=cause):
        AprTrainSettings.preset(tmp_path / "mine.yaml")


def test_a_model_records_its_options_but_no_folder(tmp_path):
    train_line(tmp_path / "line.pt", start_from="/home/someone/old.pt", optimizer="nadam")
    description = read_description(tmp_path / "line.pt")
    assert description["command"].endswith("--start-from old.pt --optimizer nadam") and "someone" not in str(description)
