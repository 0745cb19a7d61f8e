import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from posefusion_ros.cli.main import main
from posefusion_ros.drives.opening import open_drive
from posefusion_ros.errors import PosefusionError
from posefusion_ros.estimates import SECOND, Motion
from posefusion_ros.files import MODELS
from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import from_step, invert, make_pose, transform
from posefusion_ros.geometry.steps import steps_between
from posefusion_ros.mapping.site import Outline, load_outline, load_site
from posefusion_ros.networks.model_file import read_weights
from posefusion_ros.relative.estimator import RelativeEstimator
from posefusion_ros.relative.gru.window import adjust
from posefusion_ros.relative.lstm.dense_flow import GRID, dense_flow, pooled, pyramid
from posefusion_ros.relative.lstm.flow_pictures import colour_picture
from posefusion_ros.relative.lstm.network import FlowLstm
from posefusion_ros.relative.scale.floor import LOG_HEIGHTS, floor_fit, shrunk
from posefusion_ros.relative.scale.habits import LOG_RISES, Gait, Pace
from posefusion_ros.relative.scale.surveyed import Surveyed
from posefusion_ros.relative.segments import segment_errors
from posefusion_ros.settings import RelativeSettings
from posefusion_ros.training.rpr.lstm import pose_loss
from posefusion_ros.vision.flow import SLOTS, Flow, FlowTracker

_NOISE = np.random.default_rng(0).normal(size=(1200, 1200)).astype(np.float32)
STAINS = 128 + sum(12 * size * cv2.GaussianBlur(_NOISE, (0, 0), size) for size in (2, 6, 18))


@pytest.fixture(scope="module")
def flows(query_drive):
    drive = open_drive(query_drive)
    return list(map(FlowTracker(drive.camera).track, drive.frames()))


def motions(flows, site=None, **chosen):
    return list(map(RelativeEstimator(RelativeSettings(**chosen), site).advance, flows))


@settings(derandomize=True, deadline=None, max_examples=12)
@given(st.floats(-20, 20), st.floats(-20, 20), st.sampled_from([(640, 480, 500), (640, 360, 400), (323, 241, 300)]))
def test_a_shift_is_found_and_pooled_alike_for_every_camera(right, down, shape):
    width, height, focal = shape
    moves = np.array([[1, 0, -100], [0, 1, -100]]), np.array([[1, 0, right - 100], [0, 1, down - 100]])
    images = [pyramid(cv2.warpAffine(STAINS, move.astype(float), (width, height))) for move in moves]
    grid = pooled(dense_flow(*images), Camera(width, height, focal, focal, width / 2, height / 2))
    assert grid.shape == (120, 160, 2)
    assert np.median(grid, (0, 1)) == pytest.approx(np.array([right, down]) * GRID.fx / focal, abs=0.04)


@pytest.mark.parametrize("size", [(480, 640), (32, 32)])
def test_a_blank_image_has_no_flow(size):
    blank = pyramid(np.full(size, 90, np.uint8))
    assert abs(dense_flow(blank, blank)).max() < 1e-3


def test_the_picture_is_white_at_rest_and_takes_its_hue_from_the_direction():
    picture = colour_picture(np.array([[[0, 0], [2, 0], [-2, 0]]], np.float32))
    assert picture[0] == pytest.approx(np.array([[255, 255, 255], [0, 0, 255], [255, 255, 0]]), abs=2)


def test_the_flow_command_draws_every_nth_frame(query_drive, tmp_path):
    assert main(["flow", str(query_drive), "--every", "100", "--out", str(tmp_path / "flow")]) == 0
    assert [cv2.imread(str(file)).shape for file in (tmp_path / "flow").iterdir()] == [(480, 1280, 3)] * 3


def test_flow_lstm_has_the_layers_and_the_loss_of_the_paper():
    lstm = 4 * 50 * (160 + 50 + 2)
    assert sum(values.numel() for values in FlowLstm().parameters()) == 2 * lstm + 101 * 3 + 101 * 4
    truth = torch.tensor([[3.0, 4, 0, 0, 0, 0, 1]])
    assert pose_loss(torch.zeros(1, 3), torch.tensor([[2.0, 0, 0, 0]]), truth).item() == pytest.approx(5 + 50 * 2**0.5)


@settings(derandomize=True, deadline=None, max_examples=12)
@given(st.floats(0.4, 1.5), st.floats(-1, 1), st.sampled_from([0, 90, 180, 270]))
def test_the_floor_gives_the_height_however_the_camera_is_rolled(height, sideways, roll):
    camera, step = Camera(640, 640, 500, 500, 319.5, 319.5), 0.2 * np.array([np.sin(sideways), np.cos(sideways), 0])
    turn = from_step(np.array([0, 0, 0, -1.8, 0, 0])) @ from_step(np.array([0, 0, 0, 0, 0, np.radians(roll)]))
    poses = [make_pose(turn[:3, :3], place) for place in ((6, 1, height), np.add((6, 1, height), step))]
    warps = [camera.matrix @ invert(pose)[:3, [0, 1, 3]] @ np.diag([0.01, 0.01, 1]) for pose in poses]
    images = [shrunk(cv2.warpPerspective(STAINS, warp, (640, 640))) for warp in warps]
    fit = floor_fit(*images, camera, invert(poses[0]) @ poses[1], turn[2, :3])
    assert LOG_HEIGHTS[fit.argmax()] == pytest.approx(np.log(height / 0.2), abs=0.15)


@settings(derandomize=True, deadline=None, max_examples=8)
@given(st.integers(0, 1000))
def test_the_adjustment_finds_each_view_from_known_depths(seed):
    random = np.random.default_rng(seed)
    points = random.uniform((-3, -2, 3), (3, 2, 9), (60, 3))
    truth = np.array([from_step(step) for step in random.normal(0, (0.2,) * 3 + (0.03,) * 3, (2, 6))])
    moved = truth[:, :3, :3] @ points.T + truth[:, :3, 3:]
    rays, seen, depths = (
        torch.tensor(each[None]).float() for each in (points.T / points[:, 2], moved[:, :2] / moved[:, 2:], 1 / points[:, 2])
    )
    poses = torch.eye(3, 4).repeat(1, 2, 1, 1)
    for _ in range(5):
        poses = adjust(rays, seen, torch.ones(1, 2, 60), 10.0, poses, torch.zeros(1, 6), depths, torch.full((1, 60), 1e6)).poses
    assert poses[0].numpy() == pytest.approx(truth[:, :3], abs=1e-4)


def straight_survey(speed, stamped=True):
    """A level camera half a metre above the floor, with a keyframe a second."""
    level = from_step(np.array([0, 0, 0, -np.pi / 2, 0, 0]))[:3, :3]
    keyframes = make_pose(level, np.outer(np.arange(9), (0, speed, 0)) + np.array([0, 0, 0.5]))
    floor, stamps = np.outer(np.arange(9) + 3.0, (0, 1, 0)), np.arange(9) * SECOND if stamped else None
    return Surveyed(Outline(3.0, keyframes, stamps, floor, floor, sparse.identity(9, format="csr")))


def test_the_survey_gives_its_height_and_its_speed_or_a_guess():
    assert (straight_survey(0.3).height, straight_survey(0.3).speed) == pytest.approx((0.5, 0.3))
    assert straight_survey(0.3, stamped=False).speed == 0.5 and straight_survey(0).speed > 0


@pytest.mark.parametrize(("turn", "height"), [((0.002, 0.2, 0), 0.5), ((0.05, 0, 0.02), 1.4)])
def test_swaying_but_not_turning_tells_that_the_camera_is_carried(turn, height):
    gait = Gait(straight_survey(1))
    for sign in (1, -1, 1):
        gait.see(sign * np.array(turn), 0.2)
    assert 0.5 * np.exp(LOG_RISES.flat[gait.rises.argmax()]) == pytest.approx(height, rel=0.1)


def test_the_usual_speed_is_the_measured_one_in_time_and_outlasts_a_stop():
    pace, speeds = Pace(straight_survey(0.3)), np.linspace(0.1, 3, 30)
    assert speeds[pace.chances(np.log(speeds)).argmax()] == pytest.approx(0.3)
    for speed in [1.5] * 200 + [0.01] * 200:
        pace.see(np.log(speed), 0.2)
    assert speeds[pace.chances(np.log(speeds)).argmax()] == pytest.approx(1.5)


def test_an_outline_agrees_with_the_whole_site(site_path):
    outline, site = load_outline(site_path), load_site(site_path)
    assert np.array_equal(np.vstack([outline.feature_points, outline.patch_points]), site.points)
    assert np.array_equal(outline.stamps, site.stamps) and not (outline.patches_seen != site.patches_seen).nnz


def test_segments_are_a_metre_long_unaligned_and_within_one_epoch():
    truth = make_pose(np.eye(3), np.outer(np.arange(12) * 0.25, (1, 0, 0)))
    elsewhere = from_step(np.arange(6.0))
    long = [Motion(n, "ab"[n // 6], elsewhere @ make_pose(np.eye(3), (0.3 * n, 0, 0))) for n in range(12)]
    metres, degrees = segment_errors(long, truth)
    assert metres == pytest.approx([0.2] * 4) and degrees == pytest.approx([0] * 4, abs=1e-6)


def test_both_methods_give_metres_and_the_default_is_the_better(flows, site_path, query_drive):
    truth = open_drive(query_drive).reference().poses
    default, paper = (
        np.median(segment_errors(motions(flows, site_path, relative=name), truth)[0]) for name in ("flow-gru", "flow-lstm")
    )
    assert default < 0.1 and default < paper < 0.3


def test_the_scale_changes_smoothly_and_leaves_the_rotations_alone(flows, site_path, tmp_path):
    scaled, plain = (np.array([each.epoch_from_camera for each in motions(flows[:100], site)]) for site in (site_path, tmp_path))
    assert np.array_equal(scaled[:, :3, :3], plain[:, :3, :3])
    scales = np.divide(*(np.linalg.norm(np.diff(poses[:, :3, 3], axis=0), axis=1) for poses in (scaled, plain)))
    assert 0 < abs(np.diff(np.log(scales[23:]))).max() < 0.1


@pytest.mark.parametrize("name", ["flow-gru", "flow-lstm"])
def test_a_break_begins_a_new_epoch(name, flows, site_path):
    moved = motions([*flows[:8], replace(flows[8], broken=True), *flows[9:16]], site_path, relative=name)
    assert [each.epoch == moved[-1].epoch for each in moved] == [False] * 8 + [True] * 8
    assert np.array_equal(moved[8].epoch_from_camera, np.eye(4)) and np.linalg.eigvalsh(moved[-1].covariance).min() > 0


def flows_along_a_street(step, rate, frames=8):
    """Noisy tracks of two rows of houses, from a wide camera that takes the same `step` into each frame."""
    random, camera = np.random.default_rng(0), Camera(1226, 370, 707, 707, 613, 185)
    points, image = np.zeros((SLOTS, 3)), np.zeros((370, 1226), np.uint8)
    tracked, ones = np.zeros(SLOTS, bool), np.ones(SLOTS, np.float32)
    for frame in range(frames):
        fresh, rays = ~tracked, camera.rays(random.uniform((0, 0), (1226, 370), (SLOTS, 2)))
        points[fresh] = (rays * np.minimum(random.uniform(5, 9, SLOTS) / abs(rays[:, 0]), 80)[:, None])[fresh]
        earlier, points = points, transform(invert(from_step(step)), points)
        before, after = (707 * each[:, :2] / each[:, 2:] + (613, 185) for each in (earlier, points))
        after += random.normal(0, 0.15, after.shape)
        tracked = camera.contains(after, 0) & (points[:, 2] > 1)
        yield Flow(frame, 1 / rate, camera, image, before, after, tracked, fresh, 0.97 * ones, 20 * ones, broken=False)


@pytest.mark.parametrize(("speed", "turn", "rate"), [(11, 0, 10), (11, 0, 5), (6, 0.3, 2), (25, 0.05, 30), (-8, 0, 5)])
def test_a_cold_start_at_a_cars_speed_finds_the_true_motion(speed, turn, rate):
    step = np.array([0, 0, speed, 0, turn, 0]) / rate
    poses = np.array([np.eye(4), *(each.epoch_from_camera for each in motions(flows_along_a_street(step, rate)))])
    found = steps_between(poses[:-1], poses[1:])
    assert np.degrees(abs(found[:, 3:] - step[3:]).max()) < 0.1
    assert (np.sign(speed) * found[:, 2] > 0.99 * np.linalg.norm(found[:, :3], axis=1)).all()


@pytest.mark.parametrize("name", ["flow-gru", "flow-lstm"])
def test_a_repeated_image_is_no_step(name, flows):
    repeat = replace(flows[4], stamp=flows[4].stamp + 1, repeated=True)
    moved, plain = (motions(each, relative=name) for each in ([*flows[:5], repeat, *flows[5:8]], flows[:8]))
    assert np.array_equal([each.epoch_from_camera for each in moved], [each.epoch_from_camera for each in plain[:5] + plain[4:]])


def test_a_model_of_the_other_method_is_refused():
    with pytest.raises(PosefusionError, match="set relative to flow-gru"):
        RelativeEstimator(RelativeSettings(relative="flow-lstm", relative_model=str(MODELS / "rpr.pt")))


@pytest.mark.parametrize("pretrained", [True, False])
def test_flow_lstm_trains_into_the_site_with_or_without_pretraining(pretrained, flows, site_path, query_drive, tmp_path):
    site, option = shutil.copytree(site_path, tmp_path / "site"), "--pretrained" if pretrained else "--no-pretrained"
    command = ["train", "rpr", str(query_drive), "--site", str(site), "--model", "flow-lstm", "--steps", "3", option]
    assert main(command) == 0
    tuned, shipped = (read_weights(folder / "rpr-flow-lstm.pt")["u.weight_ih_l0"] for folder in (site / "models", MODELS))
    assert ((tuned - shipped).abs().max() < 0.001) == pretrained
    own, usual = (motions(flows[:3], folder, relative="flow-lstm")[-1] for folder in (site, None))
    assert not np.array_equal(own.epoch_from_camera, usual.epoch_from_camera)
