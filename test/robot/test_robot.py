"""The bridge's and the visualizer's logic, without ROS."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from posefusion_ros.errors import PosefusionError
from posefusion_ros.estimates import SECOND, Motion
from posefusion_ros.fusion.odometry import WheelOdometry
from posefusion_ros.geometry.pose import BODY_FROM_OPTICAL, from_step, invert, make_pose, separation, to_step
from posefusion_ros.robot.correction import Correction
from posefusion_ros.robot.drawing import INLIER_COLOUR, DeadReckoning, Recent, Trail, draw_inliers
from posefusion_ros.robot.frames import base_covariance, base_pose, flatten
from posefusion_ros.robot.odometry import CameraOdometry
from posefusion_ros.settings.robot import BridgeSettings, VisualizerSettings

START, TICK = 100 * SECOND, SECOND // 20
seeded = settings(derandomize=True, max_examples=50, deadline=None)
angles, metres = st.floats(-3.1, 3.1), st.floats(-200, 200)


def on_floor(x, y, yaw):
    return from_step(np.array([x, y, 0, 0, 0, yaw], float))


def camera_link(yaw, pitch):
    return on_floor(-0.3, 0.2, yaw) @ from_step(np.array([0, 0, 0.8, 0, pitch, 0]))


BACKWARDS = camera_link(np.pi, 0.2) @ BODY_FROM_OPTICAL


def test_a_backward_camera_gives_the_pose_worked_out_by_hand():
    # The robot is at (5, 2) facing +y. Its camera, 0.3 m behind and 0.2 m to the left, looks along -y; the image's right is -x.
    map_from_camera = make_pose(np.column_stack([(-1, 0, 0), (0, 0, -1), (0, -1, 0)]), (4.8, 1.7, 0.8))
    map_from_base = base_pose(map_from_camera, camera_link(np.pi, 0) @ BODY_FROM_OPTICAL, planar=True)
    assert np.allclose(map_from_base, on_floor(5, 2, np.pi / 2))


@seeded
@given(angles, st.floats(-1, 1), angles, st.sampled_from([np.eye(4), BODY_FROM_OPTICAL @ BODY_FROM_OPTICAL]))
def test_the_optical_rotation_left_out_or_doubled_is_refused(yaw, pitch, heading, wrong):
    link, truth = camera_link(yaw, pitch), on_floor(3, 4, heading)
    map_from_camera = truth @ link @ BODY_FROM_OPTICAL
    assert np.allclose(base_pose(map_from_camera, link @ BODY_FROM_OPTICAL, planar=True), truth)
    with pytest.raises(PosefusionError, match="optical frame"):
        base_pose(map_from_camera, link @ wrong, planar=True)


def test_a_ramp_is_flattened_only_in_planar_mode():
    on_ramp = on_floor(1, 2, 0.7) @ from_step(np.array([0, 0, 0.4, 0, -0.15, 0]))
    assert np.allclose(base_pose(on_ramp @ BACKWARDS, BACKWARDS, planar=True), on_floor(1, 2, 0.7))
    assert np.allclose(base_pose(on_ramp @ BACKWARDS, BACKWARDS, planar=False), on_ramp)


def test_the_base_covariance_matches_sampled_poses():
    rng = np.random.default_rng(1)
    steps = rng.normal(size=(500, 6)) @ rng.normal(size=(6, 6)) * 1e-4
    sampled = np.cov([to_step(BACKWARDS @ from_step(step) @ invert(BACKWARDS)) for step in steps], rowvar=False)
    assert np.allclose(base_covariance(np.cov(steps.T), BACKWARDS, planar=False), sampled, rtol=0.01, atol=1e-10)
    planar = base_covariance(np.cov(steps.T), BACKWARDS, planar=True)
    assert np.flatnonzero(planar.any(axis=0)).tolist() == [0, 1, 5]
    assert planar[0, 5] == pytest.approx(sampled[0, 5], rel=0.01)


def test_wheels_give_the_cameras_motion():
    wheels = WheelOdometry(4.0)
    before = wheels.advance(START, on_floor(7, 7, 1), BACKWARDS)
    after = wheels.advance(START + TICK, on_floor(7, 7, 1) @ on_floor(0.05, 0, 0), BACKWARDS)
    assert after.epoch == before.epoch
    # Driving forwards moves a backward camera against its z axis.
    assert to_step(invert(before.epoch_from_camera) @ after.epoch_from_camera)[2] == pytest.approx(-0.05 * np.cos(0.2))


@pytest.mark.parametrize(
    ("elapsed", "pose"),
    [(TICK, on_floor(1, 0, 0)), (TICK, on_floor(0, 0, 1)), (2 * SECOND, np.eye(4)), (-5 * SECOND, np.eye(4))],
    ids=["reset", "heading reset", "silence", "looping bag"],
)
def test_a_break_in_the_odometry_starts_an_epoch(elapsed, pose):
    wheels = WheelOdometry(4.0)
    before = wheels.advance(START, np.eye(4), BACKWARDS)
    after = wheels.advance(START + elapsed, pose, BACKWARDS)
    assert after.epoch != before.epoch
    assert wheels.advance(START + elapsed + TICK, pose, BACKWARDS).epoch == after.epoch


def test_stray_wheel_stamps_are_dropped_and_a_restart_has_its_own_epoch():
    wheels = WheelOdometry(4.0)
    first = wheels.advance(START, np.eye(4), BACKWARDS)
    assert wheels.advance(START, np.eye(4), BACKWARDS) is None
    assert wheels.advance(START - TICK, np.eye(4), BACKWARDS) is None
    with pytest.raises(PosefusionError, match="no stamp"):
        wheels.advance(0, np.eye(4), BACKWARDS)
    assert wheels.advance(START + TICK, np.eye(4), BACKWARDS).epoch == first.epoch
    assert WheelOdometry(4.0).advance(START, np.eye(4), BACKWARDS).epoch != first.epoch


def test_camera_odometry_leaves_out_jumps_and_gaps():
    odometry = CameraOdometry(4.0)
    poses = [on_floor(5, 5, 2) @ on_floor(x, 0, 0) for x in (0, 0.05, 9, 9.05)]
    travelled = [odometry.advance(START + index * TICK, pose)[0, 3] for index, pose in enumerate(poses)]
    assert travelled == pytest.approx([0, 0.05, 0.05, 0.1])
    odometry.interrupt()
    assert np.allclose(odometry.advance(START + 60 * SECOND, np.eye(4)), on_floor(0.1, 0, 0))


def test_a_pose_waits_for_its_own_odometry_and_then_expires():
    odometry = {}
    correction = Correction(BridgeSettings(), odometry.get)
    correction.add(START, on_floor(3, 1, 1), now=0.0)
    correction.add(START + TICK, on_floor(4, 1, 1), now=0.05)
    assert correction.map_from_odom(0.05) is None
    odometry[START] = on_floor(1, 0, 0)
    assert np.allclose(correction.map_from_odom(0.1) @ odometry[START], on_floor(3, 1, 1))
    assert correction.map_from_odom(0.9) is not None
    assert correction.map_from_odom(1.1) is None


@seeded
@given(metres, metres, angles)
def test_noise_is_smoothed_however_far_odoms_origin_is(x, y, yaw):
    rng, odom_from_base, truth = np.random.default_rng(2), on_floor(x, y, yaw), on_floor(2, 3, 1)
    correction, poses = Correction(BridgeSettings(), lambda _: odom_from_base), []
    for index in range(60):
        correction.add(START + index * TICK, truth @ on_floor(*rng.normal(0, 0.01, 3)), index / 20)
        poses.append(correction.map_from_odom(index / 20) @ odom_from_base)
    poses = np.array(poses[10:])
    assert separation(poses, truth)[0].max() < 0.015
    assert np.median(separation(poses[1:], poses[:-1])[0]) < 0.005


def test_a_small_correction_glides_and_a_large_one_snaps():
    correction = Correction(BridgeSettings(), lambda _: np.eye(4))

    def follow(index, x):
        correction.add(START + index * TICK, on_floor(x, 0, 0), index / 20)
        return correction.map_from_odom(index / 20)[0, 3]

    assert follow(0, 0) == 0
    glide = [follow(index, 0.1) for index in range(1, 21)]
    assert np.diff([0, *glide]).max() < 0.025 and glide[-1] > 0.099
    assert follow(21, 8) == 8
    correction.clear()
    assert correction.map_from_odom(1.1) is None
    assert follow(22, 8.1) == pytest.approx(8.1)


def test_the_planar_correction_ignores_the_odometrys_height_and_tilt():
    odom_from_base = on_floor(30, 0, 1) @ from_step(np.array([0, 0, 0.1, 0.02, 0.05, 0]))
    correction = Correction(BridgeSettings(), lambda _: odom_from_base)
    correction.add(START, on_floor(1, 2, 3), 0.0)
    map_from_odom = correction.map_from_odom(0.0)
    assert np.allclose(map_from_odom, flatten(map_from_odom))
    assert np.allclose(flatten(map_from_odom @ odom_from_base), on_floor(1, 2, 3))


@pytest.mark.parametrize("frames", [{"odom_frame_id": "map"}, {"base_frame_id": "/base_link"}, {"global_frame_id": ""}])
def test_frame_names_that_tf_would_refuse(frames):
    with pytest.raises(PosefusionError, match="three different names"):
        BridgeSettings(**frames)


def test_a_trail_is_spaced_bounded_and_restarts_with_time():
    trail = Trail(VisualizerSettings(path_length=5, path_spacing=0.25), lambda _, pose: pose[0, 3])
    for index in range(100):
        trail.add(START + index * TICK, on_floor(index / 8, 0, 0))
    assert list(trail.marks) == [11.25, 11.5, 11.75, 12, 12.25]
    trail.add(START, np.eye(4))
    assert list(trail.marks) == [0]


def test_recent_keeps_the_last_values():
    recent = Recent(2)
    for stamp in (5, 6, 1):
        recent.add(stamp, str(stamp))
    assert recent == {6: "6", 1: "1"}


@seeded
@given(st.floats(0.01, 100))
def test_dead_reckoning_is_anchored_and_scaled_for_each_epoch(unit):
    reckoning, truth = DeadReckoning(0.05), on_floor(4, 4, 1) @ BACKWARDS
    for epoch, scale in (("first", unit), ("second", 3 * unit)):
        origin = truth @ on_floor(1, 2, 3)
        for _ in range(20):
            truth = truth @ invert(BACKWARDS) @ on_floor(0.1, 0, 0.05) @ BACKWARDS
            relative = invert(origin) @ truth
            relative[:3, 3] *= scale
            assert np.allclose(reckoning.advance(Motion(START, epoch, relative), truth), truth, atol=1e-6)


def test_dead_reckoning_keeps_its_own_drift():
    reckoning = DeadReckoning(0.05)
    for index in range(21):
        pose = reckoning.advance(Motion(START, "only", on_floor(index, index / 10, 0)), on_floor(index / 10, 0, 0))
    assert pose[1, 3] == pytest.approx(0.2, abs=0.01)


def test_inliers_are_drawn_where_they_are():
    picture = draw_inliers(np.full((40, 60), 9, np.uint8), np.array([(50, 10), (np.nan, 3), (1e30, 3)]))
    rows, columns = np.nonzero((picture == INLIER_COLOUR).all(axis=2))
    assert (columns.mean(), rows.mean()) == (50, 10)
