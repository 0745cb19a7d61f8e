"""Every fusion model trains, exports, loads and gives the same poses offline as frame by frame."""

import subprocess
import sys
import zipfile
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import torch
from circle import RATE, drive, errors
from circle_fusion import offline, trained

from posefusion_ros.drives.opening import open_drive
from posefusion_ros.errors import PosefusionError
from posefusion_ros.fusion.estimator import Fusion
from posefusion_ros.fusion.filtering.filter import Filter
from posefusion_ros.fusion.filtering.measurements import motion_between, observation_of, step_of
from posefusion_ros.fusion.filtering.networks import GainNetwork
from posefusion_ros.mapping.site import load_site
from posefusion_ros.settings import FusionSettings
from posefusion_ros.settings.fusion import CELLS, COMPARISON_NETWORKS
from posefusion_ros.settings.fusion_training import FusionTrainSettings
from posefusion_ros.training.fusion.gains import in_batches, stacked
from posefusion_ros.training.fusion.recording import is_survey


def assert_live_is_offline(settings):
    truth, calls = drive(12)
    calls[4]["absolute"] = None
    calls[8:] = [call | {"relative": replace(call["relative"], epoch="second")} for call in calls[8:]]
    live = Fusion(settings)
    found = errors([live.fuse(**call) for call in calls], truth)
    assert np.isfinite(np.delete(found, 4)).all()
    assert found == pytest.approx(errors(offline(settings, calls), truth), abs=1e-4, nan_ok=True)


@pytest.mark.parametrize(("head", "layers"), [("gains", 2), ("paper", 2), ("offset", 1)])
@pytest.mark.parametrize("cell", CELLS)
def test_any_cell_fits_any_head(cell, head, layers, tmp_path):
    assert_live_is_offline(trained(tmp_path, model=cell, head=head, layers=layers, units=5, timesteps=3))


@pytest.mark.parametrize("name", COMPARISON_NETWORKS)
def test_a_comparison_network_trains_runs_and_is_tied_to_no_device(name, tmp_path):
    pytest.importorskip("tsai")
    assert_live_is_offline(trained(tmp_path, model=name))
    with zipfile.ZipFile(tmp_path / "model.pt") as archive:
        code = b"".join(archive.read(member) for member in archive.namelist() if member.endswith(".py"))
    assert b"def forward" in code and b"torch.device" not in code


def test_the_robot_loads_a_comparison_network_without_tsai(tmp_path):
    pytest.importorskip("tsai")
    script = f"""
import sys
sys.modules["tsai"] = None
from posefusion_ros.fusion.estimator import Fusion, FusionSettings
Fusion({trained(tmp_path, model="gmlp", head="paper")!r})
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@torch.no_grad()
def test_training_runs_the_same_filter_as_the_robot():
    torch.manual_seed(0)
    network = GainNetwork()
    torch.nn.init.normal_(network.head.weight, std=0.2)

    def on_robot(evidence, hidden):
        return [values[0].double().numpy() for values in network(*(torch.tensor(v[None]).float() for v in (evidence, hidden)))]

    calls, single, batched = drive(12)[1], Filter(on_robot, network.hidden_shape), in_batches(network)
    calls[6]["absolute"] = None
    state, states = single.start(fix := observation_of(calls[0]["absolute"])), batched.start(stacked([fix, fix]))
    for earlier, later in pairwise(calls):
        inputs = step_of(motion_between(earlier["relative"], later["relative"]), None), observation_of(later["absolute"])
        state = single.advance(state, np.array([1 / RATE]), *inputs)
        states = batched.advance(states, torch.full((2, 1), 1 / RATE, dtype=float), *(stacked([each] * 2) for each in inputs))
    for values, batch in zip(single.published(state), batched.published(states), strict=True):
        assert batch[1].numpy() == pytest.approx(values, rel=1e-3, abs=1e-6)


def test_a_model_with_an_earlier_releases_inputs_is_refused_for_fine_tuning(tmp_path):
    with pytest.raises(PosefusionError, match="it still runs, but to train, leave out --start-from"):
        trained(tmp_path, start_from=str(Path(__file__).parents[1] / "formats/site-1/models/fusion.pt"))


@pytest.mark.parametrize("name", ["kalman", "pgo"])
def test_the_classical_methods_can_be_tuned(name, tmp_path):
    truth, calls = drive(30)
    assert errors(offline(trained(tmp_path, model=name, batch=1), calls), truth).max() < 0.04


def test_the_offset_head_learns_to_better_the_fixes_in_any_map(tmp_path):
    settings = trained(tmp_path, 300, head="offset", timesteps=8, layers=1, steps=120, batch=50)
    truth, calls = drive(150, unit=0.3, origin=(6e5, 5.4e6, 300))
    fused, raw = (np.median(errors(offline(chosen, calls), truth)) for chosen in (settings, FusionSettings(fusion="none")))
    assert fused < 0.85 * raw


def test_the_papers_head_learns_its_map(tmp_path):
    settings = trained(tmp_path, 200, head="paper", timesteps=3, steps=200, batch=50)
    truth, calls = drive(200)
    assert np.median(errors(offline(settings, calls), truth)) < 0.1


def test_a_missing_or_mistaken_model_is_named(tmp_path):
    with pytest.raises(PosefusionError, match=r"no gru model; run `posefusion train fusion .* --model gru`"):
        Fusion(FusionSettings(fusion="gru"), tmp_path)
    with pytest.raises(PosefusionError, match="holds a cfn model"):
        Fusion(replace(trained(tmp_path, model="cfn", head="offset"), fusion="trnn"))


@pytest.mark.parametrize(
    "given", [{"model": "tst", "head": "gains"}, {"model": "pgo", "units": 5}, {"model": "fcn", "layers": 2}, {"timesteps": 1}]
)
def test_a_senseless_design_is_refused(given):
    with pytest.raises(PosefusionError):
        FusionTrainSettings(**given)


def test_the_maps_own_survey_is_told_from_other_drives(site_path, mapping_drive, query_drive):
    assert [is_survey(load_site(site_path), open_drive(path)) for path in (mapping_drive, query_drive)] == [True, False]
