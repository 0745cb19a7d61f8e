import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.camera import Camera, Rectifier
from posefusion_ros.geometry.pose import from_step, invert, separation, so3_exp, so3_log, to_step, transform
from posefusion_ros.geometry.projection import project, whitening
from posefusion_ros.geometry.resection import Belief, Sightings, resect
from posefusion_ros.geometry.trajectory import Trajectory
from posefusion_ros.networks.rotations import rotation_matrix, rotation_vector

quick = settings(derandomize=True, max_examples=40, deadline=None)
steps = st.lists(st.floats(-1.7, 1.7), min_size=6, max_size=6).map(np.array)


@quick
@given(steps)
def test_a_step_survives_the_trip_through_a_pose(step):
    pose = from_step(step)
    assert to_step(pose) == pytest.approx(step, abs=1e-7)
    assert invert(pose) @ pose == pytest.approx(np.eye(4), abs=1e-9)
    assert separation(np.eye(4), pose) == pytest.approx(np.linalg.norm(step.reshape(2, 3), axis=1), abs=1e-6)


@quick
@given(steps)
def test_torch_rotations_agree_with_scipy(step):
    matrices = rotation_matrix(torch.tensor(step[None, 3:]))
    assert matrices[0].numpy() == pytest.approx(Rotation.from_rotvec(step[3:]).as_matrix(), abs=1e-6)
    assert rotation_vector(matrices)[0].numpy() == pytest.approx(step[3:], abs=1e-5)


@quick
@given(steps)
def test_projection_derivatives_match_a_small_step(step):
    points = np.random.default_rng(0).uniform((-2, -2, 2), (2, 2, 9), (20, 3))
    plane, by_step = project(points)
    moved = project(transform(invert(from_step(1e-6 * step)), points))[0]
    assert (moved - plane) / 1e-6 == pytest.approx(by_step @ step, abs=1e-4)


def test_whitening_undoes_a_covariance():
    roots = np.random.default_rng(0).normal(size=(30, 2, 2))
    covariances = roots @ roots.swapaxes(1, 2)
    whiten = whitening(covariances)
    assert whiten @ covariances @ whiten.swapaxes(1, 2) == pytest.approx(np.tile(np.eye(2), (30, 1, 1)), abs=1e-6)


@pytest.mark.parametrize("true_noise", [1, 3])
def test_resection_ignores_outliers_and_states_an_honest_covariance(true_noise):
    random, noise, squares = np.random.default_rng(1), 3e-4, []
    for _ in range(40):
        truth, local = from_step(random.normal(size=6)), random.uniform((-3, -2, 3), (3, 2, 12), (150, 3))
        seen = project(local)[0] + random.normal(0, true_noise * noise, (150, 2))
        seen[:25] += random.choice([-1, 1], (25, 2)) * random.uniform(0.01, 0.03, (25, 2))
        sightings = Sightings(transform(truth, local), np.zeros((150, 3)), seen, np.tile(noise**2 * np.eye(2), (150, 1, 1)))
        belief, inliers = resect(Belief.within(truth @ from_step(random.normal(0, 0.002, 6)), 0.3, 0.03), sightings, (8, 4, 2, 2))
        assert not inliers[:25].any() and inliers[25:].mean() > 0.95
        error = to_step(invert(belief.map_from_camera) @ truth)
        squares.append(error @ np.linalg.solve(belief.covariance, error))
    assert 2 < np.mean(squares) < 9


def test_a_trajectory_interpolates_but_not_outside_itself_or_across_a_gap():
    seconds = 10**9
    trajectory = Trajectory.of((t * seconds, from_step(np.array([t, 0, 0, 0, 0, 0.2 * t]))) for t in (5, 1, 0))
    poses, known = trajectory.at(np.array([-seconds, seconds // 4, 3 * seconds, 5 * seconds, 6 * seconds]))
    assert known.tolist() == [False, True, False, True, False]
    assert to_step(poses[1]) == pytest.approx([0.25, 0, 0, 0, 0, 0.05])


@pytest.mark.parametrize(
    "camera",
    [
        Camera(640, 480, 520, 515, 318, 250, (0.26, -0.95, -0.005, 0.003, 1.16)),
        Camera(1280, 720, 900, 900, 650, 350, (-0.2, 0.05, 0, 0, 0)),
        Camera(640, 480, 300, 300, 320, 240, (0.02, -0.01, 0, 0), "equidistant"),
    ],
)
def test_rectifying_puts_a_spot_where_the_pinhole_projects_it(camera):
    point, lens = np.array([[[0.4, -0.25, 1.0]]]), cv2.fisheye if camera.model == "equidistant" else cv2
    u, v = lens.projectPoints(point, np.zeros(3), np.zeros(3), camera.matrix, np.array(camera.distortion))[0].ravel()
    rows, columns = np.mgrid[: camera.height, : camera.width]
    rectify = Rectifier(camera)
    moments = cv2.moments(rectify((250 * np.exp(-((columns - u) ** 2 + (rows - v) ** 2) / 18)).astype(np.uint8)))
    centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    assert centre == pytest.approx(rectify.pinhole.project(point[0, 0]), abs=0.1)


def test_an_image_of_another_size_than_the_calibration_is_refused():
    with pytest.raises(PosefusionError, match=r"320x240.*640x480"):
        Rectifier(Camera(640, 480, 500, 500, 320, 240))(np.zeros((240, 320), np.uint8))


@pytest.mark.parametrize("angle", [0, 1e-9, 1e-5, 1, 3, np.pi - 1e-3, np.pi - 1e-7])
def test_the_logarithm_is_exact_from_no_turn_to_half_a_turn_for_any_stack(angle):
    vectors = angle * Rotation.random(6, random_state=0).apply([1, 0, 0]).reshape(2, 3, 3)
    assert so3_log(so3_exp(vectors)) == pytest.approx(vectors, rel=1e-7, abs=1e-15)
    assert so3_log(so3_exp(vectors[0, 0])) == pytest.approx(vectors[0, 0], rel=1e-7, abs=1e-15)
