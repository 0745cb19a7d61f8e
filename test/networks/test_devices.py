"""Which device a model gets, and what a failing GPU does to it. The GPU is made up, so these run anywhere."""

import warnings

import pytest
import torch

from posefusion_ros.errors import PosefusionError
from posefusion_ros.files import MODELS
from posefusion_ros.networks import devices, model_file
from posefusion_ros.networks.devices import choose_device
from posefusion_ros.networks.model_file import Model, save_model

FAULT = "An operation failed in the TorchScript interpreter.\nTraceback\nRuntimeError: CUDA error: out of memory\nHints"


@pytest.fixture(autouse=True)
def not_yet_warned():
    devices._warn_once.cache_clear()


def fail(*_, **__):
    raise RuntimeError(FAULT)


def test_auto_does_not_start_cuda_for_the_shipped_models(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", fail)
    for path in MODELS.glob("*.pt"):
        assert Model(path, path.stem.partition("-")[0], "auto").device.type == "cpu"
    assert choose_device("cpu").type == "cpu" and not caplog.text


@pytest.mark.parametrize(("listed", "cause"), [(False, "no CUDA device .the driver is too old"), (True, "out of memory")])
def test_without_a_working_gpu_auto_says_why_once_and_cuda_is_refused(listed, cause, monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: listed or warnings.warn("the driver is too old", stacklevel=1))
    monkeypatch.setattr(torch, "ones", fail)
    assert [choose_device("auto").type for _ in range(2)] == ["cpu", "cpu"]
    assert len(caplog.messages) == 1 and "runs on the CPU" in caplog.text
    with pytest.raises(PosefusionError, match=cause):
        choose_device("cuda", faster_on_cuda=False)


@pytest.mark.parametrize("fails_to", ["load", "run"])
def test_a_cuda_error_is_not_called_damage_and_auto_goes_on(fails_to, tmp_path, monkeypatch, caplog):
    save_model(network := torch.nn.Linear(2, 1), path := tmp_path / "line.pt", {"kind": "toy"})
    load, inputs = model_file._serialization.load, torch.ones(2)

    def load_on(file, device):
        if device.type == "cpu":
            return load(file, device)
        return fail() if fails_to == "load" else type("Failing", (), {"eval": lambda _: fail})()

    monkeypatch.setattr(model_file._serialization, "load", load_on)
    monkeypatch.setattr(model_file, "choose_device", lambda *_: devices.CUDA)
    monkeypatch.setattr(torch.Tensor, "to", lambda tensor, _: tensor)
    assert Model(path, "toy", "auto")(inputs)[0].equal(network(inputs))
    assert "line.pt fails on CUDA (CUDA error: out of memory), so the network runs on the CPU" in caplog.text
    with pytest.raises(PosefusionError, match=r"device is cuda, but .*line.pt fails on CUDA \(CUDA error: out of memory\)"):
        Model(path, "toy", "cuda")(inputs)
