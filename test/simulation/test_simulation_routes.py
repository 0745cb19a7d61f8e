"""Simulated sites, the routes through them, and the wheels' view of those routes."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.pose import from_step, invert, separation, transform
from posefusion_ros.simulation.drive import Scenario, SimulatedDrive
from posefusion_ros.simulation.scenario import SIZES

SMALL = Scenario(size=14, seconds=40, width=96, height=72)


def drive_of(**changes):
    return SimulatedDrive(replace(SMALL, **changes))


def steps_of(trajectory):
    return separation(trajectory.poses[1:], trajectory.poses[:-1])


@settings(derandomize=True, deadline=None, max_examples=20)
@given(
    seed=st.integers(0, 10**6),
    layout=st.sampled_from(list(SIZES)),
    smallest=st.booleans(),
    motion=st.sampled_from(["survey", "robot", "steady", "handheld"]),
    absorbers=st.integers(0, 4),
    mount_x=st.floats(-0.3, 0.3),
)
def test_the_camera_keeps_clear_of_every_solid(seed, layout, smallest, **rest):
    size = SIZES[layout][0] * smallest
    if layout == "room":  # Its floor is too small for black walls and an overhanging camera at once.
        rest["mount_x"] *= not rest["absorbers"]
    drive = drive_of(site_seed=seed, drive_seed=seed, layout=layout, size=size, kidnaps=2, moving_objects=3, **rest)
    places = drive.reference().poses[:, :3, 3]
    for box in drive.scene.fixtures + drive.scene.stock:
        inside = transform(invert(from_step(np.array([*box.centre, 0, 0, box.yaw]))), places)
        assert (abs(inside) - np.array(box.size) / 2).max(axis=1).min() > 0.05
    for stamp in drive.stamps().tolist()[::40]:  # This also finds moving objects, and holes in the building.
        depth = drive.depth(stamp)
        assert 0.04 < depth.min() <= depth.max() < 70


@pytest.mark.parametrize("layout", list(SIZES))
def test_a_site_depends_on_its_own_seed_alone(layout):
    site, same, other = (
        drive_of(layout=layout, size=0, seconds=1, **changes).scene
        for changes in ({}, {"drive_seed": 9, "motion": "handheld", "width": 200}, {"site_seed": 2})
    )
    assert (site.fixtures, site.stock) == (same.fixtures, same.stock)
    assert all(map(np.array_equal, [site.light, *site.textures], [same.light, *same.textures]))
    assert (site.length, len(site.stock)) != (other.length, len(other.stock))


def test_the_stated_share_of_stock_changes():
    before, after = (set(drive_of(stock_changed=share, seconds=1).scene.stock) for share in (0, 0.4))
    assert len(before - after) == round(0.4 * len(before))
    assert 0 < len(after - before) < len(before - after)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_short_survey_of_a_small_hall_sees_what_a_robot_will(seed):
    survey, robot = drive_of(site_seed=seed, motion="survey", rate=5), drive_of(site_seed=seed, drive_seed=7, rate=1, seconds=90)
    camera, pixels = robot.camera, np.mgrid[4:96:8, 4:40:6].reshape(2, -1).T
    poses = robot.reference().poses
    rays = [camera.rays(pixels) * robot.depth(stamp)[pixels[:, 1], pixels[:, 0], None] for stamp in robot.stamps().tolist()]
    points = np.array([transform(pose, ray) for pose, ray in zip(poses, rays, strict=True)])
    sights, views = points - poses[:, None, :3, 3], np.zeros(points.shape[:2])
    for pose in survey.reference().poses:
        seen, sight = transform(invert(pose), points), points - pose[:3, 3]
        alike = (sight * sights).sum(-1) > np.cos(np.radians(45)) * np.linalg.norm(sight, axis=-1) * np.linalg.norm(
            sights, axis=-1
        )
        views += alike & (seen[..., 2] > 0) & camera.contains(camera.project(seen))
    covered = (views >= 3).mean(axis=1)
    assert covered.min() > 0.3
    assert covered.mean() > 0.85


def test_a_survey_drives_each_aisle_both_ways():
    drive = drive_of(layout="aisles", motion="survey", seconds=180, rate=5)
    places = drive.reference().poses[:, :2, 3]
    crossings = np.flatnonzero(places[1:, 0] * places[:-1, 0] < 0)
    passes = {(round(2 * y / drive.scene.twin_pitch), x > 0) for x, y in places[crossings]}
    assert len(passes) == 2 * (len(drive.scene.floors) - 2)


def test_a_robot_cruises_stops_and_turns_on_the_spot():
    speeds, turn_rates = 23 * np.array(steps_of(drive_of(seconds=120).base_reference()))
    assert 0.7 < np.median(speeds) < speeds.max() < 1.25
    assert ((speeds < 0.01) & (turn_rates < 0.01)).any()
    assert ((speeds < 0.01) & (turn_rates > 0.5)).any()


@pytest.mark.parametrize("speed", [0.5, 1.0])
def test_a_steady_drive_holds_its_speed(speed):
    assert 23 * steps_of(drive_of(motion="steady", speed=speed).base_reference())[0] == pytest.approx(speed, rel=0.08)


def test_a_handheld_camera_is_higher_and_turns_faster():
    robot, handheld = drive_of().reference(), drive_of(motion="handheld").reference()
    assert handheld.poses[:, 2, 3].min() > robot.poses[:, 2, 3].max() + 0.5
    assert steps_of(handheld)[1].max() > 1.8 * steps_of(robot)[1].max()


@pytest.mark.parametrize("layout", ["hall", "aisles"])
def test_kidnaps_move_the_robot_and_the_wheels_do_not_notice(layout):
    drive = drive_of(layout=layout, kidnaps=5)
    assert (steps_of(drive.reference())[0] > 2).sum() == (steps_of(drive.reference())[0] > 0.1).sum() == 5
    assert np.max(steps_of(drive.wheel_odometry())) < 0.03


def test_wheels_drift_by_the_stated_amounts():
    exact = drive_of(motion="steady", wheel_scale_error=0, wheel_heading_drift=0)
    truth, wheels = exact.base_reference(), exact.wheel_odometry()
    poses, known = wheels.at(truth.stamps)
    assert known.all()
    assert truth.poses[0] @ poses == pytest.approx(truth.poses, abs=1e-3)
    drifting = drive_of(motion="steady", wheel_scale_error=0.02, wheel_heading_drift=1).wheel_odometry()
    distance = steps_of(wheels)[0].sum()
    assert steps_of(drifting)[0].sum() == pytest.approx(1.02 * distance)
    assert np.degrees(separation(drifting.poses[-1], wheels.poses[-1])[1]) == pytest.approx(distance)


def test_the_mounting_follows_rep_103():
    mounting = drive_of(seconds=1, mount_x=-0.3, mount_y=0.1, mount_z=0.9, mount_pitch=30, mount_yaw=180).base_from_camera
    right, down, forward, place = mounting[:3].T
    assert place == pytest.approx([-0.3, 0.1, 0.9])
    assert forward == pytest.approx([-(0.75**0.5), 0, -0.5])
    assert right == pytest.approx([0, 1, 0])
    assert down[2] < 0


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"layout": "room"}, "size is 14"),
        ({"seconds": 1, "rate": 3, "kidnaps": 3}, "kidnaps do not fit"),
        ({"blackout_start": 50, "blackout_seconds": 1}, "blackout_start"),
        ({"noise": float("nan")}, "noise"),
        ({"layout": "room", "size": 3.5, "mount_x": 0.5, "mount_y": 0.5}, "no room to move"),
    ],
)
def test_an_impossible_scenario_is_refused(changes, cause):
    with pytest.raises(PosefusionError, match=cause):
        drive_of(**changes)
