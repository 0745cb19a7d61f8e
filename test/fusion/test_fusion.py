"""Fusion with the shipped models, on made-up poses along a circle."""

from dataclasses import replace

import numpy as np
import pytest
from circle import RATE, STEP, drive, errors
from hypothesis import given, settings
from hypothesis import strategies as st

from posefusion_ros.estimates import Motion, TrackingState
from posefusion_ros.fusion.estimator import Fusion
from posefusion_ros.geometry.pose import from_step, make_pose, separation
from posefusion_ros.settings import FusionSettings

FILTERED = pytest.mark.parametrize("method", ["trnn", "kalman", "pgo"])


def fuse(calls, **changes):
    fusion = Fusion(FusionSettings(**changes))
    return [fusion.fuse(**call) for call in calls]


def shifted(call, metres):
    return call | {
        "absolute": replace(
            call["absolute"], map_from_camera=make_pose(np.eye(3), (metres, 0, 0)) @ call["absolute"].map_from_camera
        )
    }


@pytest.mark.parametrize("unit", [0.2, 1, 6])
@pytest.mark.parametrize("stated", [True, False])
def test_fused_poses_beat_the_fixes_whatever_the_flows_unit(unit, stated):
    truth, calls = drive(150, unit=unit, stated=stated)
    raw = np.median([separation(call["absolute"].map_from_camera, pose)[0] for call, pose in zip(calls, truth, strict=True)])
    assert np.median(errors(fuse(calls), truth)) < 0.8 * raw


@FILTERED
def test_map_coordinates_do_not_matter(method):
    (near, near_calls), (far, far_calls) = drive(60), drive(60, origin=(6e5, 5.4e6, 300))
    expected = errors(fuse(near_calls, fusion=method), near)
    assert errors(fuse(far_calls, fusion=method), far) == pytest.approx(expected, abs=1e-5)


def height_errors(answers, truth):
    return np.array([answer.fix.map_from_camera[2, 3] - pose[2, 3] for answer, pose in zip(answers, truth, strict=True)])


def test_a_steady_height_removes_a_drift_that_no_averaging_would():
    truth, calls = drive(200)
    for index, call in enumerate(calls):
        call["absolute"].map_from_camera[2, 3] += 0.01 * np.sin(index / 5)
    assert height_errors(fuse(calls), truth)[100:].std() < 0.007


@FILTERED
@pytest.mark.parametrize("climb", [0.01, 0.1, -1])
def test_a_ramp_or_a_lift_is_followed(climb, method):
    truth, calls = drive(160, climb=climb)
    assert abs(height_errors(fuse(calls, fusion=method), truth)[40:]).max() < 0.05


def test_a_sparse_coarse_source_is_fused_once_max_uncertainty_allows_it():
    truth, calls = drive(400, stated=False, noise=15)
    calls = [call | {"absolute": None} if index % 5 else call for index, call in enumerate(calls)]
    answers = fuse(calls, max_uncertainty=0.5)
    assert all(answer.fix for answer in answers[100::5])
    assert not any(answer.fix for answer in fuse(calls, max_uncertainty=0.05))
    assert np.nanmedian(errors(answers, truth)) < 0.8 * np.nanmedian(errors(fuse(calls, fusion="none"), truth))


def test_there_is_no_pose_before_the_first_fix():
    answers = fuse([call | {"absolute": None} for call in drive(10)[1]])
    assert {(answer.state, answer.fix) for answer in answers} == {(TrackingState.INITIALIZING, None)}


def test_it_coasts_with_growing_uncertainty_then_goes_silent_and_recovers():
    truth, calls = drive(200)
    answers = fuse([call | {"absolute": None} if 80 <= index < 180 else call for index, call in enumerate(calls)])
    coasting = [answer for answer in answers[80:180] if answer.fix]
    assert RATE // 2 <= len(coasting) <= 2 * RATE
    assert {answer.state for answer in coasting} == {TrackingState.COASTING}
    assert (np.diff([np.trace(answer.fix.covariance) for answer in coasting]) > 0).all()
    assert np.nanmax(errors(answers, truth)) < 0.15
    assert (answers[179].state, answers[180].state) == (TrackingState.LOST, TrackingState.TRACKING)


@FILTERED
@pytest.mark.parametrize("metres", [1.0, 30.0, np.nan])
def test_a_lone_outlier_is_ignored(metres, method):
    truth, calls = drive(70)
    calls[50] = shifted(calls[50], metres)
    assert errors(fuse(calls, fusion=method), truth)[45:].max() < 0.04


def test_fixes_that_agree_with_each_other_start_it_afresh():
    truth, calls = drive(70)
    found = errors(fuse(calls[:50] + [shifted(call, 4) for call in calls[50:]]), truth)
    assert np.isnan(found[51])
    assert found[52:] == pytest.approx(4, abs=0.06)


@FILTERED
def test_a_new_epoch_ends_coasting_at_once(method):
    calls = drive(60)[1]
    calls[50:] = [call | {"absolute": None, "relative": replace(call["relative"], epoch="second")} for call in calls[50:]]
    assert {(answer.state, answer.fix) for answer in fuse(calls, fusion=method)[50:]} == {(TrackingState.LOST, None)}


def test_fixes_pass_through_when_there_is_no_relative_source():
    truth, calls = drive(30)
    assert errors(fuse([call | {"relative": None} for call in calls]), truth).max() < 0.05


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.permutations([(frame, source) for frame in range(10, 15) for source in ("absolute", "relative")]))
def test_late_inputs_end_in_the_same_pose_whatever_their_order(order):
    calls, fusion = drive(16)[1], Fusion(FusionSettings())
    for call in calls[:10]:
        fusion.fuse(**call)
    for frame, source in order:
        fusion.fuse(calls[frame]["stamp"], **{source: calls[frame][source]})
    assert fusion.fuse(**calls[15]).fix.map_from_camera == pytest.approx(fuse(calls)[15].fix.map_from_camera, abs=1e-9)


def with_wheels(calls):
    """2% too long, and a degree of heading for each metre."""
    step, odometry = STEP * [1, 1, 1.02, 1, 1, 1] + [0, 0, 0, 0, np.radians(1) / RATE, 0], np.eye(4)
    return [call | {"wheels": Motion(call["stamp"], "wheels", odometry := odometry @ from_step(step))} for call in calls]


def test_wheels_carry_the_pose_through_five_dark_seconds():
    truth, calls = drive(10 * RATE)
    calls = with_wheels(calls)
    for index in range(5 * RATE, len(calls)):
        calls[index] |= {"absolute": None, "relative": Motion(calls[index]["stamp"], f"dark {index}", np.eye(4))}
    found = errors(fuse(calls), truth)
    assert found[5 * RATE + 1 :].max() < 0.12


def test_wheels_do_not_carry_the_pose_through_a_jump():
    calls = with_wheels(drive(60)[1])
    calls[50:] = [call | {"absolute": None, "relative": replace(call["relative"], epoch="second")} for call in calls[50:]]
    assert not any(answer.fix for answer in fuse(calls)[50:])
