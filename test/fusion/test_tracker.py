"""The tracker's states, its policy and its distrust of motion, on made-up estimates."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from circle import RATE, drive, errors
from hypothesis import given, settings
from hypothesis import strategies as st

from posefusion_ros.estimates import SECOND, Fix, Motion, Reason, TrackingState, Transition
from posefusion_ros.fusion.estimator import Fusion
from posefusion_ros.fusion.filtering.trail import Trail
from posefusion_ros.fusion.inputs import Inputs
from posefusion_ros.fusion.offline import fuse_frames
from posefusion_ros.fusion.policy import Policy
from posefusion_ros.geometry.pose import deviations, from_step, separation
from posefusion_ros.geometry.steps import stepped, steps_between
from posefusion_ros.settings import AbsoluteSettings, FusionSettings

FILTERS = ["trnn", "kalman", "pgo"]
CONFIDENT = np.diag(np.repeat([1e-4, 1e-5], 3) ** 2)


@cache
def fusion_of(method):
    return Fusion(FusionSettings(fusion=method, device="cpu"))


def fuse(calls, method="trnn"):
    fusion_of(method).reset()
    return [fusion_of(method).fuse(**call) for call in calls]


def changed(calls, frames, **changes):
    return [call | changes if index in frames else call for index, call in enumerate(calls)]


def with_steps(calls, change):
    """The relative input, with each step changed and stated as all but exact."""
    result, pose = [calls[0]], calls[0]["relative"].epoch_from_camera
    for index in range(1, len(calls)):
        step = steps_between(*(call["relative"].epoch_from_camera for call in calls[index - 1 : index + 1]))
        pose = stepped(pose, change(step, index))
        result.append(calls[index] | {"relative": Motion(calls[index]["stamp"], "first", pose, CONFIDENT)})
    return result


def with_wheels(calls, truth):
    return [call | {"wheels": Motion(call["stamp"], "wheels", pose)} for call, pose in zip(calls, truth, strict=True)]


def repeating(call, shown):
    return call | {name: replace(shown[name], stamp=call["stamp"]) for name in ("absolute", "relative")}


def test_each_transition_has_its_cause():
    _, calls = drive(34)
    calls = changed(calls, {0, 12, 30}, absolute=None)
    calls = changed(calls, {14}, absolute=None, relative=None)
    calls = changed(calls, {30}, reason=Reason.INCONSISTENT)
    calls = with_steps(calls[:14], lambda step, index: step + (index == 9) * np.array([0, 0, 0, 0, 0.2, 0])) + [
        call | {"relative": call["relative"] and replace(call["relative"], epoch="second")} for call in calls[14:]
    ]
    for call in calls[22:]:
        if fix := call["absolute"]:
            call["absolute"] = replace(fix, map_from_camera=from_step(np.array([5.0, 0, 0, 0, 0, 0])) @ fix.map_from_camera)
    answers = fuse(calls)
    found = {index: (each.transition, each.state.value, each.reason) for index, each in enumerate(answers)}
    assert {index: each for index, each in found.items() if each[0] is not Transition.CORRECTED} == {
        0: ("dropped", "initializing", "no_input"),
        1: ("started", "tracking", None),
        9: ("restarted", "tracking", None),
        12: ("carried", "coasting", None),
        14: ("paused", "coasting", "no_input"),
        15: ("started", "tracking", None),
        22: ("challenged", "coasting", None),
        23: ("challenged", "coasting", "inconsistent"),
        24: ("overruled", "tracking", None),
        30: ("dropped", "lost", "inconsistent"),
        31: ("started", "tracking", None),
    }


def test_the_trail_reaches_as_far_as_a_vehicle_can():
    first, second = (Fix(index * SECOND // 10, from_step(np.array([0, 0, index, 0, 0, 0.0]))) for index in range(2))
    trail = Trail((first,), np.zeros(2))
    assert trail.reach(Policy(), second.stamp)[0] == pytest.approx(4)
    trail = trail.extended(second, second.map_from_camera, second.map_from_camera)
    assert trail.extrapolated(SECOND // 5)[2, 3] == pytest.approx(2)
    assert trail.reach(Policy(), SECOND // 5)[0] == pytest.approx(0.1)
    third = Fix(SECOND // 5, from_step(np.array([0, 0, 2.01, 0, 0, 0])))
    right, short = (trail.extended(third, np.eye(4), from_step(np.array([0, 0, metres, 0, 0, 0]))) for metres in (1.01, 0.91))
    assert (right.skill[0], right.drift(SECOND)[0]) == (1, 0)
    assert (short.skill[0], short.drift(SECOND // 2)[0]) == pytest.approx((0.01, 0.3), rel=0.01)


FAILURES = {
    "false turn": lambda step, size, random: step + size * np.array([0.5, 0, 0, 0, 0.1, 0]),
    "stuck": lambda step, size, random: 0 * step,
    "reversed": lambda step, size, random: -step,
    "scaled": lambda step, size, random: step * np.repeat([1 + 100 * size, 1], 3),
    "noisy": lambda step, size, random: step + size * random.normal(size=6),
    "absurd": lambda step, size, random: step + 1e9 * size * random.normal(size=6),
}


@settings(derandomize=True, deadline=None, max_examples=30)
@given(
    st.sampled_from(FILTERS),
    st.sampled_from(list(FAILURES)),
    st.floats(-3, 0),
    st.sampled_from([0, 15]),
    st.sampled_from([1, 1, 2, 11]),
    st.booleans(),
)
def test_failed_motion_costs_no_frame_and_no_accuracy(method, failure, exponent, onset, every, stated):
    (truth, calls), random = drive(50 * every, stated=stated), np.random.default_rng(0)
    truth, calls = truth[::every], calls[::every]
    calls = with_steps(calls, lambda step, index: FAILURES[failure](step, 10**exponent, random) if index > onset else step)
    fused, alone = (errors(fuse(calls, name), truth) for name in (method, "none"))
    assert np.isfinite(fused).all()
    assert np.sqrt(np.mean(fused**2)) < 1.05 * np.sqrt(np.mean(alone**2)) and fused.max() < 1.5 * alone.max()


@pytest.mark.parametrize("method", FILTERS)
@pytest.mark.parametrize("every", [1, 5])
def test_an_outlier_of_a_source_with_no_covariance_is_rejected(method, every):
    truth, calls = drive(40 * every, stated=False, noise=0.3)
    calls = changed(calls, {index for index in range(len(calls)) if index % every}, absolute=None)
    wrong = (len(calls) - 3) // every * every
    fix = calls[wrong]["absolute"]
    calls[wrong]["absolute"] = replace(fix, map_from_camera=stepped(fix.map_from_camera, np.array([1.0, 0, 0, 0, 0, 0])))
    answers = fuse(calls, method)
    assert answers[wrong].transition is Transition.CHALLENGED and np.nanmax(errors(answers, truth)) < 0.1


@pytest.mark.parametrize("method", [*FILTERS, "none"])
def test_no_pose_goes_out_past_max_uncertainty(method):
    calls = drive(12)[1]
    for call in calls[:3] + calls[8:]:
        call["absolute"] = replace(call["absolute"], covariance=np.diag([1 / 3] * 3 + [1e-4] * 3))
    answers = fuse(calls, method)
    assert {(each.state, each.fix, each.reason) for each in answers[:3]} == {(TrackingState.LOST, None, Reason.UNCERTAIN)}
    assert all(each.fix for each in answers[3:8])
    assert max(deviations(each.fix.covariance)[0] for each in answers if each.fix) <= 0.15


@pytest.mark.parametrize("method", FILTERS)
def test_a_fix_within_the_limit_keeps_its_pose_however_cautious_the_filter(method):
    calls = drive(12)[1]
    for call in calls:
        call["absolute"] = replace(call["absolute"], covariance=np.diag([0.14**2 / 3] * 3 + [1e-4] * 3))
    assert all(each.fix for each in fuse(calls, method))


def test_raw_apr_poses_with_no_fusion_all_go_out():
    raw, none = AbsoluteSettings(absolute="apr", apr_output="raw"), FusionSettings(fusion="none")
    assert none.given(raw).max_uncertainty > 1000
    assert none.given(AbsoluteSettings()) == none and FusionSettings().given(raw) == FusionSettings()


@pytest.mark.parametrize("method", FILTERS)
@pytest.mark.parametrize("false_rate", [(0.3, 0, 0, 0, 0, 0), (0, 0, 0, 0, 0.3, 0), (2, 0, -1, 0, -0.2, 0)])
def test_a_flow_that_follows_a_mover_while_there_is_no_fix_gives_no_bad_pose(method, false_rate):
    truth, calls = drive(90, noise=0.3, unit=1)
    calls = with_steps(calls, lambda step, index: step + (index >= 45) * np.array(false_rate) / RATE)
    answers = fuse(changed(calls, range(45, 90), absolute=None, reason=Reason.UNMAPPED), method)
    carried = [(each.fix, pose) for each, pose in zip(answers[45:], truth[45:], strict=True) if each.fix]
    assert carried and answers[-1].reason is Reason.UNMAPPED
    for fix, pose in carried:
        error = steps_between(fix.map_from_camera, pose)
        assert np.linalg.norm(error[:3]) < 0.25 and np.linalg.norm(error[3:]) < np.radians(5)
        assert error[:3] @ np.linalg.solve(fix.covariance[:3, :3], error[:3]) < 7.81


@pytest.mark.parametrize("reason", sorted(Policy().against_flow))
def test_some_reasons_stop_the_flow_but_not_the_wheels(reason):
    truth, calls = drive(50)
    calls = changed(with_steps(calls, lambda step, index: step * (index < 40)), range(40, 50), absolute=None, reason=reason)
    assert {(each.fix, each.reason) for each in fuse(calls)[40:]} == {(None, reason)}
    assert errors(fuse(with_wheels(calls, truth)), truth)[40:].max() < 0.05


def test_the_flow_mends_the_wheels_heading_while_fixes_are_merely_missing():
    def drift(step, _):
        return step + np.array([0, 0, 0, 0, np.radians(1) / RATE, 0])

    truth, calls = drive(60, unit=1)
    drifting = with_steps([call | {"relative": Motion(0, "", pose)} for call, pose in zip(calls, truth, strict=True)], drift)
    calls = [call | {"wheels": replace(each["relative"], epoch="first")} for call, each in zip(calls, drifting, strict=True)]
    missing, failed = (
        fuse(changed(calls, range(8, 60), absolute=None, reason=reason))[40].fix.map_from_camera
        for reason in (None, Reason.UNMAPPED)
    )
    assert separation(missing, truth[40])[1] < 0.7 * separation(failed, truth[40])[1]


@pytest.mark.parametrize("method", [*FILTERS, "none"])
def test_a_repeat_gets_the_pose_of_its_image_and_changes_nothing_after(method):
    calls = drive(30)[1]
    repeat = repeating(calls[20], calls[19])
    repeat["absolute"] = replace(repeat["absolute"], covariance=repeat["absolute"].covariance + 1e-3 * np.eye(6))
    frames = [*calls[:20], repeat, *calls[21:]]
    answers, skipping = fuse(frames, method), fuse(calls[:20] + calls[21:], method)
    assert answers[20].fix.stamp == repeat["stamp"] and (answers[20].fix.map_from_camera == answers[19].fix.map_from_camera).all()
    assert answers[20].fix.covariance - answers[19].fix.covariance == pytest.approx(1e-3 * np.eye(6))
    assert (answers[-1].fix.map_from_camera == skipping[-1].fix.map_from_camera).all()
    offline = list(fuse_frames(FusionSettings(fusion=method), None, (Inputs(**call) for call in frames)))
    assert [each.fix.stamp for each in offline] == [call["stamp"] for call in frames]
    assert (offline[20].fix.map_from_camera == offline[19].fix.map_from_camera).all()


@pytest.mark.parametrize("method", ["trnn", "pgo", "none"])
def test_a_camera_that_freezes_while_parked_is_caught_once_the_wheels_move(method):
    truth, calls = drive(110)
    truth = [*truth[:10], *[truth[9]] * 70, *truth[10:40]]
    answers = fuse(with_wheels(calls[:10] + [repeating(call, calls[9]) for call in calls[10:]], truth), method)
    found = errors(answers, truth)
    assert found[:80].max() < 0.04 and np.nanmax(found) < 0.12
    assert all(each.reason is Reason.FROZEN or each.state is TrackingState.COASTING for each in answers[83:])
    assert (
        answers[-1].reason is Reason.FROZEN if method == "none" else separation(answers[-1].fix.map_from_camera, truth[9])[0] > 1
    )


def test_an_image_that_is_recognized_only_after_the_wheels_have_left_it_gets_no_pose():
    truth, calls = drive(40)
    frozen = [repeating(call, calls[0]) for call in calls]
    answers = fuse(with_wheels([call | {"absolute": None} for call in frozen[:20]] + frozen[20:], truth), "trnn")
    assert not any(each.fix for each in answers) and answers[-1].reason is Reason.FROZEN


@pytest.mark.parametrize(("reason", "carried"), [(Reason.BLOCKED, True), (Reason.RETRACTED, False)])
def test_the_wheels_carry_no_pose_that_its_source_has_retracted(reason, carried):
    truth, calls = drive(40)
    calls[30:] = [call | {"absolute": None, "reason": Reason.UNMAPPED} for call in calls[30:]]
    calls[31]["reason"] = reason
    assert bool(fuse(with_wheels(calls, truth), "trnn")[-1].fix) == carried
