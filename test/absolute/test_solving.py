"""The pose, the lens and the integrity check, from sightings that are made up."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from posefusion_ros.absolute.integrity import covariance_of, objection
from posefusion_ros.absolute.lens import FOCAL, RADIAL, READOUT, Lens
from posefusion_ros.absolute.policy import Policy
from posefusion_ros.absolute.solving import solve
from posefusion_ros.absolute.view import View
from posefusion_ros.errors import PosefusionError
from posefusion_ros.estimates import Reason
from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import from_step, to_step
from posefusion_ros.geometry.projection import project
from posefusion_ros.geometry.resection import Sightings

CAMERA, NOISE = Camera(640, 480, 500, 500, 319.5, 239.5), 0.2 / 500


def scene(random, count=200, depths=(3, 15), field=(0.6, 0.45)):
    """Points in front of a camera at the origin, and their true places on the plane z = 1."""
    plane = random.uniform(np.negative(field), field, (count, 2))
    return np.column_stack([plane, np.ones(count)]) * random.uniform(*depths, (count, 1)), plane


def matched(random, points, seen, lens=None, velocity=(0,) * 6):
    view = View(CAMERA, None, None, lens or Lens(), np.array(velocity, float))
    pixels = CAMERA.project(np.column_stack([random.normal(seen, NOISE), np.ones(len(seen))]))
    seen = view.camera.rays(pixels)[:, :2] - view.displacements(np.eye(4), points)
    sightings = Sightings(points, 0 * points, seen, np.tile(NOISE**2 * np.eye(2), (len(seen), 1, 1)))
    solution = solve(view, from_step(random.normal(0, 0.002, 6)), sightings, -points[:, 1], (8, 4))
    lens = view.lens.updated(solution.lens, 1)
    error = to_step(solution.map_from_camera) + solution.by_lens @ (lens.mean - view.lens.mean)
    return SimpleNamespace(solution=solution, lens=lens, error=error, focal_jump=0, share=0.8, coherence=0.8, support=100)


def test_the_stated_region_holds_the_errors_and_a_right_lens_is_left_alone():
    random = np.random.default_rng(0)
    matches = [matched(random, *scene(random)) for _ in range(40)]
    assert np.mean([one.error @ np.linalg.solve(covariance_of(one), one.error) < 12.6 for one in matches]) >= 0.95
    assert np.median([np.linalg.norm(one.error[:3]) for one in matches]) < 0.003
    assert not any(objection(one, Policy()) for one in matches)


@pytest.mark.parametrize("seed", range(5))
def test_the_building_outvotes_a_larger_share_of_stock_that_was_pushed(seed):
    random = np.random.default_rng(seed)
    points, _ = scene(random)
    low = points[:, 1] > np.quantile(points[:, 1], 0.4)
    match = matched(random, points, project(points + np.outer(low, [0.04, 0, 0]))[0])
    assert np.linalg.norm(match.error[:3]) < 0.01
    assert match.solution.inliers[~low].mean() > 0.95 > 0.4 > match.solution.inliers[low].mean()


def test_a_pose_that_hangs_on_one_part_of_the_view_is_withheld():
    random = np.random.default_rng(0)
    far, near = scene(random, 100, (300, 400)), scene(random, 8, (3, 4), (0.1, 0.05))
    points = np.vstack([far[0], near[0] + (-1.5, 1.2, 0)])
    match = matched(random, points, project(points)[0], Lens(1e10 * np.eye(5)))
    assert np.trace(match.solution.covariance[:3, :3]) < 0.02**2
    assert objection(match, Policy()) in (Reason.INCONSISTENT, Reason.UNCERTAIN)


def test_a_flat_wall_cannot_show_the_focal_length_so_the_covariance_covers_it():
    random = np.random.default_rng(0)
    points, plane = scene(random, depths=(10, 10))
    match = matched(random, points, plane * 1.03)
    assert abs(match.lens.mean[FOCAL]) < 0.003 and match.error[2] > 0.25
    assert match.error[2] < 2 * covariance_of(match)[2, 2] ** 0.5
    assert objection(match, Policy()) is Reason.CALIBRATION
    with pytest.raises(PosefusionError, match="not known yet"):
        match.lens.calibration(CAMERA)


@pytest.mark.parametrize("focal, radial, readout", [(0, 0, 0), (0.03, 0, 0), (-0.1, 0, 0), (0.004, -0.03, 0), (0, 0, 0.025)])
def test_the_lens_is_learned_and_can_be_saved(focal, radial, readout):
    random, lens = np.random.default_rng(0), Lens()
    true = replace(CAMERA, fx=500 * (1 + focal), fy=500 * (1 + focal), distortion=(radial, 0, 0, 0, 0))
    for _ in range(40):
        (points, _), velocity = scene(random), random.normal(0, 0.3, 6)
        pixels = true.distort(points)
        skew = project(points)[1] @ velocity * (pixels[:, 1:] / 480 - 0.5) * readout
        match = matched(random, points, CAMERA.rays(pixels)[:, :2] + skew, lens, velocity)
        lens = match.lens
    assert lens.mean[[FOCAL, RADIAL, READOUT]] == pytest.approx([focal, radial, readout], abs=0.002)
    assert np.linalg.norm(match.error[:3]) < 0.01
    assert lens.calibration(CAMERA).distort(points) == pytest.approx(pixels, abs=0.5)


@pytest.mark.parametrize("model, distortion", [("plumb_bob", (-0.2, 0.05, 0.001, 0, 0)), ("equidistant", (0.02, 0, 0, 0))])
def test_a_saved_calibration_keeps_the_cameras_model_and_size(model, distortion):
    camera = Camera(1280, 720, 800, 800, 640, 360, distortion, model)
    same = Lens(1e10 * np.eye(5)).calibration(camera)
    longer = Lens(1e10 * np.eye(5), 1e10 * np.array([0.01, 0, 0, 0, 0])).calibration(camera)
    assert same.fx == pytest.approx(800) and same.distortion == pytest.approx(distortion, abs=1e-6)
    assert (longer.width, longer.model) == (1280, model) and longer.fx == pytest.approx(808, abs=0.5)
