"""The simulator's pictures agree with its geometry."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from posefusion_ros.geometry.camera import Camera, Rectifier
from posefusion_ros.geometry.pose import BODY_FROM_OPTICAL, from_step, invert, transform
from posefusion_ros.simulation.drive import Scenario, SimulatedDrive
from posefusion_ros.simulation.optics import Optics
from posefusion_ros.simulation.renderer import Box, Renderer

CAMERA = Camera(160, 120, 150.0, 152.0, 81.3, 57.9)
SMALL = Scenario(size=14, seconds=4, width=320, height=240, noise=0)
WHITE = np.full((2, 2), 255, np.uint8)
NIGHT = Box((9, 0, 0), (0.2, 90, 90), 0, albedo=0)
quick = settings(derandomize=True, deadline=None, max_examples=25)
nudges = st.lists(st.floats(-0.1, 0.1), min_size=6, max_size=6).map(np.array)


def render(boxes, map_from_camera, texture=WHITE, camera=CAMERA):
    return Renderer([NIGHT, *boxes], [texture], np.ones((2, 2)), 100).render(camera, map_from_camera)


def centroid(grey):
    moments = cv2.moments(grey.astype(float))
    return np.array([moments["m10"], moments["m01"]]) / moments["m00"]


@quick
@given(nudges)
def test_a_square_covers_the_pixels_that_its_corners_project_to(nudge):
    pose = BODY_FROM_OPTICAL @ from_step(nudge)
    grey, _ = render([Box((3, 0, 0), (1e-5, 0.5, 0.4), 0, glows=True)], pose)
    corners = np.array([[3, -0.25, -0.2], [3, 0.25, -0.2], [3, 0.25, 0.2], [3, -0.25, 0.2]])
    outline = cv2.moments(CAMERA.project(transform(invert(pose), corners)).astype(np.float32))
    assert centroid(grey) == pytest.approx(np.array([outline["m10"], outline["m01"]]) / outline["m00"], abs=0.04)
    assert grey.sum() / 255 == pytest.approx(outline["m00"], rel=0.006)


@quick
@given(nudges, st.floats(2, 8), st.floats(-0.8, 0.8))
def test_a_spot_in_a_texture_is_where_it_projects_to_at_any_distance(nudge, distance, yaw):
    spot = cv2.getGaussianKernel(256, 10) @ cv2.getGaussianKernel(256, 10).T
    texture = np.roll(255 * spot / spot.max(), (20, 36), axis=(0, 1)).round().astype(np.uint8)
    pose = BODY_FROM_OPTICAL @ from_step(nudge)
    grey, _ = render([Box((distance, 0, 0), (1e-5, 1, 1), 0, yaw=yaw, glows=True)], pose, texture)
    down, right = (np.indices((256, 256)).reshape(2, -1) + 0.5) / 256 - 0.5
    texels = transform(invert(pose), np.column_stack([distance + np.sin(yaw) * right, -np.cos(yaw) * right, -down]))
    # A texel's area in the image falls with the cube of its depth.
    expected = np.average(CAMERA.project(texels), axis=0, weights=texture.ravel() / texels[:, 2] ** 3)
    assert centroid(grey) == pytest.approx(expected, abs=0.06)


def test_a_pattern_finer_than_the_pixels_is_an_even_grey():
    checks = (np.indices((256, 256)).sum(axis=0) % 2 * 200).astype(np.uint8)
    grey, _ = render([Box((4, 0, 0), (0.1, 30, 30), 0, yaw=0.6, tile=1.0, glows=True)], BODY_FROM_OPTICAL, checks)
    assert grey[40:80, 60:100] == pytest.approx(100, abs=1)


def test_depth_is_along_the_optical_axis_and_the_nearest_surface_wins():
    boxes = [NIGHT, Box((2.5, 0, 0), (1, 0.5, 0.5), 0), Box((0, 0, -1.5), (40, 40, 1), 0)]
    depth = Renderer(boxes, [WHITE], np.ones((2, 2)), 100).depth(CAMERA, BODY_FROM_OPTICAL)
    assert depth[58, 81] == pytest.approx(2)
    assert depth[0] == pytest.approx(8.9)
    assert depth[110] == pytest.approx(CAMERA.fy / (110 - CAMERA.cy), rel=1e-5)


@pytest.mark.parametrize("distortion", [-0.2, 0.0, 0.15])
def test_the_lens_bends_as_opencv_models_it(distortion):
    optics = Optics(replace(SMALL, distortion=distortion))
    point = np.array([[4.0, -1.9, 1.3]])
    grey, _ = render([Box(tuple(point[0]), (1e-5, 0.1, 0.1), 0, glows=True)], BODY_FROM_OPTICAL, camera=optics.canvas)
    seen, zero = transform(invert(BODY_FROM_OPTICAL), point), np.zeros(3)
    expected = cv2.projectPoints(seen, zero, zero, optics.camera.matrix, np.array(optics.camera.distortion))[0]
    assert centroid(optics.record(grey, seed=0)) == pytest.approx(expected.ravel(), abs=0.06)


def test_blur_is_the_mean_of_the_views_during_the_exposure():
    optics, step = Optics(SMALL), np.array([0.06, 0, 0.05, 0.02, 0.04, 0.03])
    squares = [Box((4, y, z), (1e-5, 0.3, 0.3), 1, glows=True) for y in (-1.5, 0, 1.5) for z in (-1, 1)]
    wall = Box((4.11, 0, 0), (0.2, 90, 90), 0, albedo=0)
    renderer = Renderer([wall, *squares], [WHITE, WHITE], np.ones((2, 2)), 100)
    views = [renderer.render(optics.canvas, BODY_FROM_OPTICAL @ from_step(step * t))[0] for t in np.linspace(-0.49, 0.49, 50)]
    sharp, inverse_depth = renderer.render(optics.canvas, BODY_FROM_OPTICAL)
    truth = np.mean(views, axis=0)
    assert abs(optics.blur(sharp, inverse_depth, step) - truth).sum() < 0.2 * abs(sharp - truth).sum()


@pytest.mark.parametrize(
    ("layout", "distortion", "quick"),
    [("hall", 0.0, False), ("aisles", -0.1, False), ("room", 0.05, False), ("aisles", 0.0, True)],
)
def test_corners_move_as_the_depth_and_the_reference_poses_say(layout, distortion, quick):
    drive = SimulatedDrive(Scenario(layout=layout, distortion=distortion, quick=quick, motion="survey", seconds=10))
    rectify, poses, stamps, errors = Rectifier(drive.camera), drive.reference().poses, drive.stamps().tolist(), []
    for index in range(0, 220, 40):
        first, second = (rectify(drive.frame(stamp).image) for stamp in stamps[index : index + 2])
        corners = cv2.goodFeaturesToTrack(first, 150, 0.03, 8).reshape(-1, 2)
        depth = drive.depth(stamps[index])[corners[:, 1].astype(int), corners[:, 0].astype(int)]
        points = transform(invert(poses[index + 1]) @ poses[index], drive.pinhole.rays(corners) * depth[:, None])
        tracked = cv2.calcOpticalFlowPyrLK(first, second, corners, None, winSize=(11, 11))[0]
        errors += list(np.linalg.norm(tracked - drive.pinhole.project(points), axis=1))
    assert np.median(errors) < 0.1


def test_frames_do_not_depend_on_order_or_threads():
    scenario = replace(SMALL, seconds=0.5, noise=2, moving_objects=3, exposure=0.02)
    in_order, again = list(SimulatedDrive(scenario).frames()), SimulatedDrive(scenario)
    with ThreadPoolExecutor(3) as pool:
        backwards = list(pool.map(again.frame, again.stamps().tolist()[::-1]))
    assert all(np.array_equal(a.image, b.image) for a, b in zip(in_order, backwards[::-1], strict=True))
    assert [frame.stamp for frame in again.frames({in_order[3].stamp, 5})] == [in_order[3].stamp]


def test_noise_has_the_stated_strength_and_is_new_in_each_frame():
    optics = Optics(replace(SMALL, noise=5))
    first, second = (optics.record(np.full((240, 320), 128, np.float32), seed) - 128.0 for seed in (1234567, 987654321))
    assert (first.mean(), first.std()) == pytest.approx((0, 5), abs=0.08)
    for a, b in ((first, second), (first[1:], first[:-1]), (first[:, 1:], first[:, :-1])):
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 0.02


def film(**changes):
    drive = SimulatedDrive(replace(SMALL, rate=1, seconds=12, **changes))
    return np.array([frame.image for frame in drive.frames()], float), drive.reference().poses


@pytest.mark.parametrize("condition", [{"stock_changed": 0.5}, {"uneven_light": 0.5}, {"moving_objects": 6}, {"exposure": 0.04}])
def test_a_condition_changes_the_images_and_not_the_route(condition):
    (clear, route), (changed, same_route) = film(), film(**condition)
    assert np.array_equal(route, same_route)
    assert np.mean(abs(clear - changed) > 10) > 0.01


def test_dim_light_black_walls_and_a_blackout_darken_the_images():
    clear = film()[0]
    assert np.median(film(light=0.5)[0] / clear) == pytest.approx(0.5, abs=0.01)
    assert np.mean(clear < 10) < 0.001 < 0.05 < np.mean(film(absorbers=4)[0] < 10)
    brightest = film(blackout_start=3, blackout_seconds=5)[0].max(axis=(1, 2))
    assert np.flatnonzero(brightest < 10).tolist() == [3, 4, 5, 6, 7]
