"""Pairing, stamps, wheels and meters, on a clock that the test holds."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from posefusion_ros.drives.stamps import StampGate
from posefusion_ros.errors import PosefusionError
from posefusion_ros.estimates import SECOND, Fix, Motion, Reason, TrackingState
from posefusion_ros.fusion.estimator import Fusion
from posefusion_ros.fusion.odometry import WheelTrack
from posefusion_ros.geometry.pose import from_step, separation
from posefusion_ros.robot.live_fusion import LiveFusion
from posefusion_ros.robot.meters import Meter
from posefusion_ros.robot.pairing import REMEMBERED_FRAMES, Pairing
from posefusion_ros.settings import FusionSettings
from posefusion_ros.settings.nodes import PairingSettings

quick = settings(derandomize=True, deadline=None, max_examples=60)
PERIOD, START, COVARIANCE = SECOND // 25, 100 * SECOND, 1e-6 * np.eye(6)


def pose_at(stamp):
    return from_step(np.array([0, 0, 1.0, 0, 0, 0]) * (stamp - START) / SECOND)


def fix(stamp, covariance=None):
    return Fix(stamp, pose_at(stamp), covariance)


def motion(stamp, covariance=None, epoch="a"):
    return Motion(stamp, epoch, pose_at(stamp), covariance)


def four_messages(stamp):
    return [fix(stamp), fix(stamp, COVARIANCE), motion(stamp), motion(stamp, COVARIANCE)]


def add(target, estimate, now):
    target.add(estimate, now, bare=estimate.covariance is None)


@quick
@given(st.permutations(range(4)))
def test_a_frame_is_handed_on_once_with_its_covariances_in_any_order(order):
    pairing, ready = Pairing(1.0), []
    for index in order:
        add(pairing, four_messages(START)[index], 0.0)
        ready += pairing.take_ready(0.0)
    (inputs,) = ready
    assert inputs.absolute.covariance is COVARIANCE and inputs.relative.covariance is COVARIANCE
    assert not pairing.take_ready(9.0) and pairing.next_deadline() is None


def test_sources_without_covariances_are_waited_for_only_once():
    pairing = Pairing(1.0)
    for estimate in (fix(1), motion(1)):
        add(pairing, estimate, 0.0)
    assert not pairing.take_ready(0.9) and pairing.next_deadline() == 1.0
    assert len(pairing.take_ready(1.0)) == 1
    for estimate in (fix(2), motion(2)):
        add(pairing, estimate, 2.0)
    assert [inputs.stamp for inputs in pairing.take_ready(2.0)] == [2]


def test_no_fix_saves_the_wait_and_a_ready_frame_takes_earlier_ones_along():
    pairing = Pairing(1.0)
    for stamp in (1, 2):
        add(pairing, motion(stamp, COVARIANCE), 0.0)
    assert not pairing.take_ready(0.0)
    pairing.add_no_fix(2, 0.0)
    assert [inputs.stamp for inputs in pairing.take_ready(0.0)] == [1, 2]


def test_a_late_fix_still_waits_for_its_covariance():
    pairing = Pairing(1.0)
    add(pairing, motion(1, COVARIANCE), 0.0)
    assert pairing.take_ready(1.0)[0].absolute is None
    add(pairing, fix(1), 5.0)
    assert not pairing.take_ready(5.0)
    add(pairing, fix(1, COVARIANCE), 5.0)
    (inputs,) = pairing.take_ready(5.0)
    assert inputs.absolute.covariance is COVARIANCE and inputs.relative is None


def test_pairing_forgets_old_frames():
    pairing = Pairing(1.0)
    for stamp in range(2 * REMEMBERED_FRAMES):
        add(pairing, fix(stamp), 0.0)
    assert len(pairing.take_ready(1.0)) == REMEMBERED_FRAMES


def verdicts(stamps):
    def verdict(stamp):
        try:
            return "jump" if gate.admit(stamp) else "ok"
        except PosefusionError:
            return "drop"

    gate = StampGate()
    return " ".join(map(verdict, stamps))


def test_stray_stamps_are_dropped_and_a_run_of_them_is_a_jump():
    assert verdicts([0, 10, 10, 9, 11, 1, 12]) == "drop ok drop drop ok drop ok"
    assert verdicts([10, 11, 1, 2, 3, 4]) == "ok ok drop drop jump ok"
    assert verdicts([10, 999, 11, 12, 13, 14]) == "ok ok drop drop jump ok"
    assert verdicts([10, 5, 11, 6, 12, 7, 13]) == "ok drop ok drop ok drop ok"


@quick
@given(st.integers(-SECOND, 2 * SECOND))
def test_wheels_are_interpolated_and_only_briefly_extrapolated(offset):
    wheels = WheelTrack()
    for stamp in range(START, START + SECOND + 1, SECOND // 50):
        wheels.add(motion(stamp))
    found = wheels.at(START + offset)
    assert (found is not None) == (0 <= offset <= 1.15 * SECOND)
    assert found is None or separation(found.epoch_from_camera, pose_at(START + offset))[0] < 1e-9


def test_wheels_say_nothing_across_an_epoch_or_a_gap():
    for later in (motion(START + PERIOD, epoch="b"), motion(START + SECOND)):
        wheels = WheelTrack()
        wheels.add(motion(START))
        wheels.add(later)
        assert wheels.at(START + PERIOD // 2) is None


def test_a_meter_counts_missed_frames_and_forgets_old_figures():
    meter = Meter()
    for frame in [1, 2, 3, 4, 6, 7, 10]:
        meter.note_stamp(frame * PERIOD)
        meter.note(frame / 25, inliers=frame)
    meter.refuse(0.4, "corrupt")
    assert (meter.missed, meter.rate(0.4), meter.medians(0.4), meter.recent_refusal(1)) == (3, 3.5, {"inliers": 4}, "corrupt")
    assert (meter.rate(9), meter.medians(9), meter.recent_refusal(9), meter.refused) == (0, {}, "", 1)


@pytest.fixture(scope="module")
def fusion():
    return Fusion(FusionSettings(device="cpu"))


def fresh(fusion):
    fusion.reset()
    return LiveFusion(fusion, PairingSettings(), max_coast_time=2.0)


def feed(live, frames, wall=0.0, messages=four_messages):
    published = []
    for frame in frames:
        wall += 0.04
        for estimate in messages(START + frame * PERIOD):
            try:
                add(live, estimate, wall)
            except PosefusionError:
                continue
            published += live.advance(wall)
    return [(each.stamp - START) // PERIOD for each in published]


@settings(quick, max_examples=20)
@given(st.lists(st.none() | st.floats(0, 0.15), min_size=40, max_size=40))
def test_no_stamp_is_published_twice_or_backwards_whatever_is_late_or_lost(fusion, delays):
    live, arrivals, latest = fresh(fusion), [], [0.0] * 4
    for index, delay in enumerate(delays):
        frame, stream = divmod(index, 4)
        if delay is not None:
            latest[stream] = max(latest[stream], 0.04 * frame + delay)
            arrivals.append((latest[stream], four_messages(START + frame * PERIOD)[stream]))
    published = []
    for now, estimate in sorted(arrivals, key=lambda arrival: arrival[0]):
        published += live.advance(now)
        add(live, estimate, now)
        published += live.advance(now)
    published += live.advance(0.9)
    assert (np.diff([each.stamp for each in published]) > 0).all()
    assert bool(published) == any(isinstance(estimate, Fix) for _, estimate in arrivals)


def test_a_fix_from_a_slow_search_starts_fusion(fusion):
    live = fresh(fusion)
    for frame in range(3):
        add(live, motion(START + frame * PERIOD, COVARIANCE), 0.04 * frame)
        assert not live.advance(0.04 * frame + 0.03)
    add(live, fix(START, COVARIANCE), 0.11)
    assert [each.stamp for each in live.advance(0.11)] == [START]
    assert feed(live, [3, 4], 0.11) == [3, 4] and live.state == TrackingState.TRACKING


def test_with_no_input_at_all_the_state_turns_to_lost(fusion):
    live = fresh(fusion)
    assert not live.advance(100.0) and live.state == TrackingState.INITIALIZING
    feed(live, range(5), 100.0)
    assert not live.advance(101.0) and live.state == TrackingState.TRACKING
    assert not live.advance(102.5) and live.state == TrackingState.LOST


def test_a_loop_starts_a_new_timeline(fusion):
    live = fresh(fusion)
    assert feed(live, [*range(10), *range(10)]) == [*range(10), *range(2, 10)]


def test_a_source_that_dies_after_a_wild_stamp_does_not_block_the_other(fusion):
    live = fresh(fusion)
    feed(live, [10_000])
    assert feed(live, range(50), 0.04, lambda stamp: [fix(stamp, COVARIANCE)])[-10:] == list(range(39, 49))


def test_the_wheels_set_the_pace_only_while_the_camera_is_silent(fusion):
    live, published = fresh(fusion), []
    for tick in range(150):
        stamp, now = START + tick * PERIOD // 2, 0.02 * tick
        live.add_wheels(motion(stamp + 1, epoch="odom"), now)
        published += live.advance(now)
        for estimate in four_messages(stamp) if tick % 2 == 0 and not 50 < tick < 120 else []:
            add(live, estimate, now)
            published += live.advance(now)
    on_wheels = [(each.stamp - START) / SECOND for each in published if each.stamp % 2]
    assert 1.2 <= on_wheels[0] < 1.3 and 2.3 < on_wheels[-1] < 2.41 and np.diff(on_wheels).max() < 0.05
    assert max(separation(each.map_from_camera, pose_at(each.stamp))[0] for each in published) < 0.05
    assert live.state == TrackingState.TRACKING


def test_a_frame_with_no_pose_says_why(fusion):
    live = fresh(fusion)
    feed(live, range(5))
    assert live.reason is None
    add(live, motion(START + 5 * PERIOD, COVARIANCE), 0.24)
    live.add_no_fix(START + 5 * PERIOD, 0.24, Reason.INCONSISTENT)
    assert not live.advance(0.24) and (live.state, live.reason) == (TrackingState.LOST, Reason.INCONSISTENT)
    live.add_no_fix(START + 6 * PERIOD, 0.28, Reason.FROZEN)
    assert not live.advance(0.28) and live.reason is Reason.FROZEN
    for frame, now, reason in ((7, 0.32, Reason.OVERLOADED), (32, 1.32, Reason.NO_INPUT)):
        add(live, motion(START + frame * PERIOD, COVARIANCE), now)
        assert not live.advance(now + 0.02) and live.reason is reason
