"""Absolute pose regression. The networks start from random weights, so nothing is downloaded."""

import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from small_hall import SMALL_HALL

from posefusion_ros.absolute.apr.anchored import Anchored, cell_rays
from posefusion_ros.absolute.apr.backbones import Backbone, googlenet
from posefusion_ros.absolute.apr.estimator import AprLocalizer
from posefusion_ros.absolute.apr.papers import FourWayLstm, PoseNet, quaternion_matrix
from posefusion_ros.absolute.apr.regressor import Truth
from posefusion_ros.absolute.apr.solver import Cells, Solver
from posefusion_ros.cli.main import main
from posefusion_ros.drives.opening import open_drive
from posefusion_ros.drives.trajectory_file import write_trajectory
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import from_step, invert, make_pose, separation, transform
from posefusion_ros.geometry.trajectory import Trajectory
from posefusion_ros.mapping.site import site_from_arrays
from posefusion_ros.networks.model_file import FORMAT_VERSION, read_arrays, read_description, read_weights
from posefusion_ros.settings import AbsoluteSettings
from posefusion_ros.settings.apr_training import PAPER_MODELS, AprTrainSettings
from posefusion_ros.simulation.drive import Scenario, SimulatedDrive
from posefusion_ros.simulation.recording import write_tum
from posefusion_ros.training.apr import course
from posefusion_ros.training.apr.augmentation import Moves, cell_points, moved
from posefusion_ros.vision.flow import FlowTracker

timm = pytest.importorskip("timm")

FORMATS = Path(__file__).parents[1] / "formats/apr"
CAMERA = Camera(160, 120, 150.0, 152.0, 81.3, 57.9)
SURVEY = Scenario(**SMALL_HALL, motion="survey", seconds=14.0, rate=5.0, width=320, height=240)
SMALL = ["--weights", "random", "--image-width", "96", "--anchors", "64"]
quick = settings(derandomize=True, deadline=None, max_examples=20)
nudges = st.lists(st.floats(-0.1, 0.1), min_size=6, max_size=6).map(np.array)


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    write_tum(SimulatedDrive(SURVEY), path := tmp_path_factory.mktemp("apr") / "survey")
    return path


@pytest.fixture(scope="module")
def site(survey):
    """It holds only the model."""
    assert (
        main(["train", "apr", str(survey), "--site", str(survey.with_name("site")), "--steps", "150", "--threads", "1", *SMALL])
        == 0
    )
    return survey.with_name("site")


def map_in(site):
    return site_from_arrays(read_arrays(site / "models/apr.pt"))


def errors_on(site, scenario, hint=None, **chosen):
    localizer = AprLocalizer(site, AbsoluteSettings(**chosen))
    if hint is not None:
        localizer.suggest(hint)
    return errors_of(localizer, SimulatedDrive(scenario))


def errors_of(localizer, drive):
    """Of the published poses, in metres; and the number of frames."""
    fixes = map(localizer.locate, map(FlowTracker(drive.camera).track, drive.frames()))
    pairs = zip(fixes, drive.reference().poses, strict=True)
    return np.array([separation(fix.map_from_camera, pose)[0] for fix, pose in pairs if fix]), len(drive)


def test_the_network_learns_the_site_and_each_output_keeps_its_promise(site):
    again = replace(SURVEY, seconds=10.0, rate=2.3, light=0.8)
    (raw, count), (checked, _), (refined, _) = (errors_on(site, again, apr_output=name) for name in ("raw", "checked", "auto"))
    assert len(raw) == count and np.median(raw) < 1
    assert set(checked) < set(raw) and checked.max(initial=0) < 0.25
    assert len(refined) > 0.7 * count and refined.max() < 0.15


@pytest.mark.parametrize("other", [{"look_alike": 3}, {"site_seed": 2}, {"blackout_seconds": 9.0}])
def test_a_place_that_it_has_never_seen_gets_no_pose(site, other):
    start = SimulatedDrive(SURVEY).reference().poses[0]
    assert not len(errors_on(site, replace(SURVEY, seconds=6.0, rate=2.3, **other), hint=start)[0])


def test_another_camera_is_shown_as_the_training_one(site):
    assert (
        np.median(
            errors_on(site, replace(SURVEY, seconds=8.0, rate=1.0, width=400, height=320, field_of_view=80), apr_output="raw")[0]
        )
        < 1
    )


def test_fine_tuning_keeps_what_it_knows_of_the_same_site_and_not_of_another(site, survey, tmp_path, monkeypatch):
    """The other site is the same one in UTM coordinates, which float32 cannot hold."""
    shutil.copytree(survey, other := tmp_path / "other")
    route, utm_from_map = open_drive(survey).reference(), make_pose(np.eye(3), [5e5, 5e6, 0])
    write_trajectory(other / "groundtruth.txt", Trajectory(route.stamps, utm_from_map @ route.poses))
    first = read_weights(site / "models/apr.pt")
    for drive, move in ((survey, np.eye(4)), (other, utm_from_map)):
        monkeypatch.setattr(course, "map_drives", lambda *_, move=move: [map_in(site).moved(move, 1)])
        start = ["--start-from", str(site / "models/apr.pt"), "--out", str(out := tmp_path / f"{drive.name}.pt")]
        assert main(["train", "apr", str(drive), *start, "--steps", "1", *SMALL]) == 0
        tuned = read_weights(out)
        assert tuned["anchors"].equal(first["anchors"]) == (drive == survey)
        assert (tuned["origin"] - first["origin"]).tolist() == pytest.approx(move[:3, 3], abs=1e-3)
        assert tuned["own.weight"].allclose(first["own.weight"], atol=1e-3)


@pytest.mark.parametrize("model", ["vnlstm", "td-posenet"])
def test_a_papers_network_trains_exports_and_publishes_nothing_wrong(model, site, tmp_path, monkeypatch):
    monkeypatch.setattr(course, "map_drives", lambda *_: [map_in(site)])
    write_tum(SimulatedDrive(short := replace(SURVEY, seconds=3.0, rate=3.0)), tmp_path / "drive")
    options = ["--model", model, "--weights", "random", "--steps", "1", "--batch", "2", "--threads", "1"]
    assert main(["train", "apr", str(tmp_path / "drive"), "--site", str(tmp_path), *options]) == 0
    assert read_description(tmp_path / "models/apr.pt")["window"] == (3 if model == "td-posenet" else 1)
    published, count = errors_on(tmp_path, short)
    assert len(published) < count and published.max(initial=0) < 0.25


def test_a_papers_weights_of_format_1_load_with_their_meaning():
    with torch.device("meta"):
        network = PoseNet(AprTrainSettings(model="vnlstm", weights="random"), CAMERA)
    old = {name: value for name, value in network.state_dict().items() if name not in ("unit", "feature_mean")}
    network.load_state_dict(old | {"neck.2.rest": torch.zeros(2, 1, 256)}, assign=True)
    assert (network.unit.item(), network.feature_mean.item()) == (1, 0)


@pytest.mark.parametrize("model", PAPER_MODELS)
def test_each_papers_network_has_its_own_parts(model):
    chosen = AprTrainSettings.preset(model=model, weights="random")
    with torch.device("meta"):
        network = PoseNet(chosen, CAMERA)
    image = torch.zeros(1, 1, 120, 160)
    image[..., :20] = 255
    small = network.shrink(image)
    assert small.shape[2:] == (224, 224) and (small.max() > 0) == (model in ("vnlstm", "bv-posenet"))
    assert isinstance(network.neck[-1], FourWayLstm) == (model in ("vnlstm", "lstm-posenet"))
    assert (network.neck[0].out_features, len(network.regressors)) == (2048, 1 if model == "td-posenet" else 3)
    expected = {"td-posenet": ("adam", 1e-4, 50), "vnlstm": ("nadam", 5e-4, 75), "nadam-posenet": ("nadam", 5e-4, 75)}
    assert (chosen.optimizer, chosen.learning_rate, chosen.batch) == expected.get(model, ("sgd", 5e-4, 75))


@pytest.mark.parametrize("backbone", ["test_vit", "convit_tiny", "test_convnext", "test_mambaout"])
def test_any_family_of_backbone_serves(backbone):
    network = Anchored(AprTrainSettings(backbone=backbone, weights="random", anchors=9), CAMERA).eval()
    network.settle(Truth(torch.zeros(1, 3), torch.eye(3)[None], torch.rand(1, 50, 3)))
    _, rotation, deviations = network(torch.randint(256, (1, 1, 120, 160), dtype=torch.uint8))
    assert (rotation[0] @ rotation[0].T).allclose(torch.eye(3), atol=1e-3) and (deviations > 0).all()


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_stored_model_of_each_format_localizes(version):
    drive, chosen = open_drive(FORMATS / "drive"), AbsoluteSettings(apr_model=str(FORMATS / f"model-{version}.pt"))
    errors, count = errors_of(AprLocalizer(FORMATS, chosen), drive)
    assert len(errors) == count and errors.max() < 0.03


def test_the_earlier_default_is_refused_for_fine_tuning_by_name(survey, tmp_path, capsys):
    assert main(["train", "apr", str(survey), "--start-from", str(FORMATS / "model-1.pt"), "--site", str(tmp_path)]) == 1
    assert "earlier design" in capsys.readouterr().err


def test_the_export_is_tied_to_no_device(site):
    with zipfile.ZipFile(site / "models/apr.pt") as archive:
        code = b"".join(archive.read(name) for name in archive.namelist() if name.endswith(".py"))
    assert b"linalg_svd" in code and b"torch.device" not in code


def test_weights_out_of_reach_are_told(monkeypatch, caplog, tmp_path):
    def unreachable(*_, **__):
        raise OSError("no route")

    monkeypatch.setattr("torchvision.models._api.load_state_dict_from_url", unreachable)
    with pytest.raises(PosefusionError, match="could not be fetched"):
        googlenet("imagenet", True)
    googlenet("auto", True)
    assert "starts from random" in caplog.text
    (tmp_path / "text.pth").write_text("no weights")
    with pytest.raises(PosefusionError, match="does not hold weights"):
        googlenet(str(tmp_path / "text.pth"), True)
    torch.save(weights := timm.create_model("test_resnet").state_dict(), tmp_path / "own.pth")
    assert (
        Backbone("test_resnet", str(tmp_path / "own.pth"), (64, 64))
        .network.layer1[0]
        .conv1.weight.equal(weights["layer1.0.conv1.weight"])
    )
    torch.save({"other.weight": torch.ones(1)}, tmp_path / "other.pth")
    with pytest.raises(PosefusionError, match="does not hold weights"):
        Backbone("test_resnet", str(tmp_path / "other.pth"), (64, 64))


def test_a_site_without_the_model_names_the_command(tmp_path):
    with pytest.raises(PosefusionError, match="posefusion train apr"):
        AprLocalizer(tmp_path, AbsoluteSettings())


@quick
@given(nudges)
def test_augmentation_shows_each_point_where_the_moved_camera_sees_it(step):
    def to_plane(rays):
        return rays @ torch.tensor([0.1, 0.05, 0.5])

    old_from_new, grid = from_step(step), (6, 8)
    depths = to_plane(cell_rays(CAMERA, (18, 24)))[None, None]
    moves = Moves(*(torch.tensor(part).float()[None] for part in (old_from_new[:3, 3], old_from_new[:3, :3])))
    cell = 3 * grid[1] + 4
    point, pixel = (
        cell_points(CAMERA, depths, moves, grid)[0, cell, None].numpy(),
        CAMERA.project(cell_rays(CAMERA, grid)[3, 4, None].numpy())[0],
    )
    assert to_plane(torch.tensor(point)).item() == pytest.approx(1, abs=0.01)
    assert CAMERA.project(transform(invert(old_from_new), point))[0] == pytest.approx(pixel, abs=0.1)
    pixels = np.dstack(np.meshgrid(np.arange(160), np.arange(120)))
    spot = torch.tensor(np.exp(-np.square(pixels - CAMERA.project(point)).sum(2) / 8)).float()
    moments = cv2.moments(moved(spot[None, None], CAMERA, depths, moves)[0, 0].numpy())
    assert np.array([moments["m10"], moments["m01"]]) / moments["m00"] == pytest.approx(pixel, abs=0.2)


@quick
@given(nudges, st.integers(0, 99))
def test_the_solver_finds_the_pose_though_a_third_of_the_cells_are_wrong(step, seed):
    pose, random = from_step(30 * step), np.random.default_rng(seed)
    bearings, ranges = torch.nn.functional.normalize(cell_rays(CAMERA, (6, 8)).flatten(0, 1)), random.uniform(2, 9, 48)
    points = transform(pose, bearings.numpy() * ranges[:, None])
    points[random.permutation(48)[:16]] = random.uniform(-9, 9, (16, 3))
    cells = points, ranges * random.normal(1, 0.05, 48), np.full((48, 2), (0.02, 0.05)), random.uniform(0.3, 1, 48)
    found = Solver(48)(bearings, Cells(*(torch.tensor(part).float()[None] for part in cells)))
    metres, radians = separation(make_pose(found.rotation[0], found.position[0]), pose)
    assert metres < 0.1 and radians < 0.02


@quick
@given(nudges)
def test_a_quaternion_gives_its_matrix(step):
    rotation = Rotation.from_rotvec(30 * step[:3])
    assert quaternion_matrix(torch.tensor(rotation.as_quat())[None]).allclose(torch.tensor(rotation.as_matrix())[None])
