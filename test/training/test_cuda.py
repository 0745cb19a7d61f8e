"""Every model trains on either device, and its file then gives the same poses on both."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from circle import drive
from circle_fusion import offline, trained
from small_hall import simulate
from toy_training import slopes_under_torchrun, train_line

from posefusion_ros.absolute.apr.estimator import AprLocalizer
from posefusion_ros.drives.opening import open_drive
from posefusion_ros.errors import PosefusionError
from posefusion_ros.networks.model_file import read_weights
from posefusion_ros.relative.estimator import RelativeEstimator
from posefusion_ros.settings import AbsoluteSettings, RelativeSettings
from posefusion_ros.settings.apr_training import DEFAULT_MODEL, PAPER_MODELS, AprTrainSettings
from posefusion_ros.settings.fusion import CELLS, COMPARISON_NETWORKS
from posefusion_ros.settings.rpr_training import RprTrainSettings
from posefusion_ros.training import fitting, trainer
from posefusion_ros.vision.flow import FlowTracker

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
DEVICES = ("cpu", "cuda")
FUSIONS = [*itertools.product(CELLS, ("gains", "offset", "paper")), *itertools.product(COMPARISON_NETWORKS, ["paper"])]


@pytest.fixture(params=DEVICES)
def device(request, monkeypatch):
    """To train on. The network must really be there."""

    def checked(task, *rest):
        assert {weights.device.type for weights in task.network.parameters()} == {request.param}
        return fitting.Fitting(task, *rest)

    monkeypatch.setattr(trainer, "Fitting", checked)
    return request.param


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    return open_drive(
        simulate(tmp_path_factory.mktemp("cuda") / "survey", motion="survey", seconds=14.0, rate=5.0, width=320, height=240)
    )


def first_flows(drive):
    return map(FlowTracker(drive.camera).track, itertools.islice(drive.frames(), 8))


def assert_agree(poses_on, tolerance):
    on_cpu, on_cuda = (np.array(poses_on(device)) for device in DEVICES)
    assert len(on_cpu) and on_cuda == pytest.approx(on_cpu, abs=tolerance)


@pytest.mark.parametrize(("model", "head"), [*FUSIONS, ("kalman", "auto")])
def test_fusion(model, head, device, tmp_path):
    if model in COMPARISON_NETWORKS:
        pytest.importorskip("tsai")
    settings, calls = trained(tmp_path, model=model, head=head, device=device), drive(20)[1]
    assert_agree(lambda name: [fused.fix.map_from_camera for fused in offline(replace(settings, device=name), calls)], 1e-4)


def test_pgo(tmp_path):
    settings, calls = trained(tmp_path, model="pgo", batch=1, device="cuda"), drive(20)[1]
    assert_agree(lambda name: [fused.fix.map_from_camera for fused in offline(replace(settings, device=name), calls)], 1e-4)


@pytest.mark.parametrize("model", ["flow-gru", "flow-lstm"])
def test_rpr(model, device, survey, tmp_path):
    trainer.train(RprTrainSettings.preset(model=model, steps=2, batch=4, device=device), [survey], out := tmp_path / "rpr.pt")

    def poses_on(name):
        odometer = RelativeEstimator(RelativeSettings(name, relative=model, relative_model=str(out)))
        return [odometer.advance(flow).epoch_from_camera for flow in first_flows(survey)]

    assert_agree(poses_on, 1e-3)


@pytest.mark.parametrize("model", [DEFAULT_MODEL, *PAPER_MODELS])
def test_apr(model, device, survey, tmp_path):
    pytest.importorskip("timm")
    steps, batch = (100, 16) if model == DEFAULT_MODEL else (2, 2)
    settings = AprTrainSettings.preset(model=model, weights="random", steps=steps, batch=batch, threads=1, device=device)
    trainer.train(replace(settings, validations=1), [survey], out := tmp_path / "apr.pt")

    def poses_on(name):
        localizer = AprLocalizer(tmp_path, AbsoluteSettings(name, apr_model=str(out), apr_output="raw"))
        return [localizer.locate(flow).map_from_camera for flow in first_flows(survey)]

    assert_agree(poses_on, 1e-3)


@pytest.mark.parametrize("optimizer", fitting.OPTIMIZERS)
@pytest.mark.parametrize(("precision", "capability"), [("full", 8), ("mixed", 8), ("mixed", 7)])
def test_each_optimizer_fits_in_float32_bfloat16_and_float16(optimizer, precision, capability, tmp_path, monkeypatch):
    if capability > torch.cuda.get_device_capability()[0]:
        pytest.skip("this GPU has no bfloat16")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: (capability, 0))
    train_line(tmp_path / "line.pt", device="cuda", optimizer=optimizer, precision=precision)
    assert read_weights(tmp_path / "line.pt")["weight"].item() == pytest.approx(3, abs=0.3)


@pytest.mark.parametrize("devices", list(itertools.product(DEVICES, DEVICES))[1:])
def test_a_killed_run_resumes_on_either_device(devices, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "CHECKPOINT_SECONDS", 0)
    calls = itertools.count(1)

    def die_once():
        if next(calls) == 30:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_line(tmp_path / "line.pt", each_step=die_once, device=devices[0])
    train_line(tmp_path / "line.pt", each_step=die_once, device=devices[1])
    assert next(calls) == 102 and read_weights(tmp_path / "line.pt")["weight"].item() == pytest.approx(3, abs=0.3)


@pytest.mark.parametrize(("processes", "target"), [(1, 2), (2, 4)])
def test_processes_average_their_gradients_with_or_without_a_gpu_each(processes, target, tmp_path):
    slopes = slopes_under_torchrun(tmp_path, processes, "cuda")
    assert slopes == [slopes[0]] * processes and slopes[0] == pytest.approx(target, abs=0.4)


def test_a_full_gpu_is_named(tmp_path):
    with pytest.raises(PosefusionError, match="lower --batch"):
        train_line(tmp_path / "line.pt", device="cuda", each_step=lambda: torch.empty(2**42, device="cuda"))
