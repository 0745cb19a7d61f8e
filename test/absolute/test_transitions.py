"""The map localizer's states and policy, with no images."""

from dataclasses import dataclass, field, replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from posefusion_ros.absolute import hints, schedule, transitions
from posefusion_ros.absolute.integrity import objection
from posefusion_ros.absolute.lens import Lens
from posefusion_ros.absolute.policy import Policy
from posefusion_ros.absolute.recognition import Hypothesis
from posefusion_ros.absolute.states import Candidate, Carried, Change, Lost, Tracking
from posefusion_ros.estimates import Reason
from posefusion_ros.geometry.pose import make_pose
from posefusion_ros.geometry.resection import Belief

POLICY, FRAME = Policy(), 0.04


@dataclass(eq=False)
class Fit:
    """The figures of a match that decisions rest on."""

    x: float = 0.0
    share: float = 0.6
    deviation: float = 0.001
    focal_jump: float = 0.0
    retained: float = 0.3
    support: int = 50
    coherence: float = 0.8
    overlapping: float = 1.0
    lens: Lens = field(default_factory=Lens)
    points = np.zeros((100, 3))

    @property
    def map_from_camera(self):
        return make_pose(np.eye(3), [self.x, 0, 0])

    @property
    def solution(self):
        covariance, none = np.diag([self.deviation**2] * 3 + [1e-8] * 3), np.zeros((6, 6))
        return SimpleNamespace(
            covariance=covariance, separations=none, half_covariances=2 * covariance[None], by_lens=none[:, :5]
        )

    def overlap(self, other):
        return self.overlapping

    def retention(self, earlier):
        return self.retained


def place(evidence, *, detached=False, contested=False, unexplained=0.0, finds=(30, 100), **fit):
    return Hypothesis(Fit(**fit), evidence, 50, detached, unexplained, contested, finds)


def searched(state, *found):
    return transitions.after_search(state, sorted(found, key=lambda one: -one.evidence), POLICY)[0]


def stepped(state, seen, broke=False, frames=1, disputed=False):
    """`seen` is what following the place finds in each frame, if anything."""
    for _ in range(frames):
        state = transitions.after_time(state, FRAME, broke, POLICY)[0]
        if not isinstance(state, Lost):
            track = replace(state.track, unmatched=state.track.unmatched + FRAME, disputed=disputed)
            if seen:
                track = replace(
                    track, belief=Belief.within(seen.match.map_from_camera, 0.01, 0.01), match=seen.match, unmatched=0
                )
            weighed = seen if schedule.wants_evidence(state, track, POLICY) else None
            state = transitions.after_tracking(state, track, weighed, FRAME, lambda a, b: abs(a - b).max() / 10, POLICY)[0]
    return state


def tracking():
    return searched(Lost(), place(0.4))


def driving(speed=1.0):
    state = tracking()
    return replace(state, track=replace(state.track, velocity=np.array([speed, 0, 0, 0, 0, 0])))


def test_clear_evidence_gives_a_pose_at_once():
    state, change = transitions.after_search(Lost(), [place(0.4)], POLICY)
    assert isinstance(state, Tracking) and change is Change.CONFIRMED


@pytest.mark.parametrize(
    "twin",
    [place(0.3, finds=(9, 25), support=10), place(0.15, finds=(14, 130), unexplained=0.4)],
    ids=["a bare wall", "like stock"],
)
def test_what_an_unsurveyed_twin_would_show_too_gives_no_first_pose(twin):
    assert isinstance(stepped(searched(Lost(), twin), replace(twin, match=Fit(x=0.5)), frames=50), Candidate)


def test_thin_evidence_needs_a_second_view():
    state = searched(Lost(), place(0.11))
    assert isinstance(stepped(state, place(0.11), frames=50), Candidate)
    assert isinstance(stepped(state, place(0.11, x=0.5)), Tracking)


@pytest.mark.parametrize(
    "found, reason",
    [
        ([place(0.18), place(0.12, x=8)], Reason.AMBIGUOUS),
        ([place(0.5, contested=True), place(0.1, x=8, contested=True)], Reason.INCONSISTENT),
        ([place(0.5, detached=True)], Reason.INCONSISTENT),
        ([place(0.5, focal_jump=0.05)], Reason.CALIBRATION),
        ([place(0.5, deviation=0.3)], Reason.UNCERTAIN),
    ],
    ids=["a twin", "two places in one view", "a picture", "another lens", "a loose fit"],
)
def test_a_doubtful_place_gives_a_reason_and_no_pose(found, reason):
    state = searched(Lost(), *found)
    assert not isinstance(state, Tracking) and state.doubt is reason


def test_another_lens_is_believed_once_it_has_held_steady():
    state, frames = searched(Lost(), place(0.5, focal_jump=0.05)), round(POLICY.probation / FRAME)
    assert isinstance(stepped(state, place(0.5), frames=frames - 1), Candidate)
    assert isinstance(stepped(state, place(0.5), frames=frames + 1), Tracking)


def test_a_poster_that_grows_to_fit_the_lens_is_not_believed():
    state = stepped(searched(Lost(), place(0.5, focal_jump=0.05)), place(0.5, focal_jump=0.03))
    state = searched(state, place(0.5))
    assert isinstance(state, Candidate) and isinstance(stepped(state, place(0.5, focal_jump=0.03)), Lost)


def test_no_other_lens_is_believed_on_part_of_the_view():
    state = searched(Lost(), place(0.5, focal_jump=0.05))
    assert isinstance(stepped(state, place(0.5, unexplained=0.4), frames=50), Candidate)
    assert isinstance(stepped(tracking(), place(0.5, focal_jump=0.05), frames=2), Lost)


def test_a_place_whose_patches_fade_fails_its_probation():
    state = stepped(searched(Lost(), place(0.4, focal_jump=0.05)), place(0.3))
    assert isinstance(state, Candidate) and isinstance(stepped(state, place(0.3, share=0.25)), Lost)


@pytest.mark.parametrize("x, overlapping", [(0.1, 0.2), (0.3, 1), (5, 0.2)])
def test_stock_that_was_moved_does_not_take_over_from_the_building(x, overlapping):
    state = searched(stepped(tracking(), place(0.0, share=0.15)), place(0.5, x=x, overlapping=overlapping))
    assert isinstance(state, Tracking) and state.track.match.x == 0


def test_a_break_in_the_flow_is_outlasted_by_the_same_corners_but_not_by_a_twin():
    assert isinstance(stepped(tracking(), place(0.0, retained=0.95), broke=True), Tracking)
    twin = stepped(tracking(), place(0.01), broke=True)
    assert isinstance(twin, Candidate) and schedule.search_is_due(twin, POLICY)
    assert searched(twin, place(0.4, x=6, share=0.8), place(0.01)).track.match.x == 6


def test_motion_decides_between_two_places_in_one_view():
    state = searched(stepped(tracking(), None, broke=True), place(0.5, x=16, contested=True), place(0.06, contested=True))
    assert isinstance(state, Tracking) and state.track.match.x == 0


def test_one_of_two_places_is_not_believed_as_soon_as_the_other_is_out_of_sight():
    state = searched(Lost(), place(0.5, contested=True), place(0.2, x=8, contested=True))
    state = searched(state, replace(place(0.5), match=state.track.match))
    assert isinstance(stepped(state, place(0.5), frames=40), Candidate)
    assert isinstance(stepped(state, place(0.5), frames=70), Tracking)


def test_a_robot_does_not_jump_while_the_flow_is_unbroken():
    carried = stepped(tracking(), None, frames=10)
    assert isinstance(carried, Carried) and isinstance(searched(carried, place(0.5, x=1.2)), Carried)
    assert isinstance(searched(carried, place(0.0, x=0.1)), Tracking)


@pytest.mark.parametrize("own, disputed", [(place(0.0), False), (None, True)], ids=["in a twin", "led astray by a mover"])
def test_a_place_that_may_be_false_is_overruled_after_probation(own, disputed):
    state = searched(stepped(tracking(), own, disputed=disputed), place(0.5, x=6))
    assert isinstance(state, Candidate) and isinstance(stepped(state, place(0.5, x=6), frames=15), Tracking)


def test_a_flow_that_shows_two_motions_carries_the_pose_only_briefly():
    state = stepped(tracking(), None, frames=10, disputed=True)
    assert isinstance(state, Lost) and isinstance(searched(state, place(0.0, x=0.3)), Tracking)


def test_a_lost_robot_is_not_where_it_cannot_have_driven_unless_the_flow_broke():
    lost = stepped(driving(), None, frames=10, disputed=True)
    assert isinstance(searched(lost, place(0.5, x=8)), Lost)
    assert isinstance(searched(stepped(lost, None, broke=True), place(0.5, x=8)), Tracking)
    assert isinstance(searched(stepped(driving(speed=20), None, frames=10, disputed=True), place(0.5, x=8)), Tracking)
    assert isinstance(searched(stepped(driving(), None, disputed=True), place(0.5, x=8)), Carried)


def carried_to(x, metres=0.01):
    state = stepped(driving(), None, frames=5)
    return replace(state, track=replace(state.track, belief=Belief.within(Fit(x).map_from_camera, metres, 0.01)))


def test_a_pose_that_the_flow_ran_off_with_is_regained_near_its_last_fix_with_a_velocity():
    state = searched(carried_to(5), place(0.1, x=0.2))
    assert isinstance(state, Tracking) and state.track.velocity[0] == pytest.approx(0.2 / (5 * FRAME))


def test_a_pose_too_loose_to_tell_twins_apart_is_searched_for():
    state = stepped(carried_to(0, metres=0.5), place(0.0, x=4))
    assert isinstance(state, Lost) and schedule.search_is_due(state, POLICY)


def test_one_lucky_frame_among_uncertain_ones_gets_no_pose():
    state = stepped(stepped(tracking(), place(0.3, deviation=0.2)), place(0.3, deviation=0.03))
    assert isinstance(state, Carried) and isinstance(stepped(state, place(0.3, deviation=0.03)), Tracking)


def test_scattered_finds_are_less_sure_than_their_fit_says():
    assert objection(Fit(deviation=0.02), POLICY) is None
    assert objection(Fit(deviation=0.02, coherence=0.2), POLICY) is Reason.UNCERTAIN


def test_a_good_view_ends_the_probation_for_a_poor_one_but_not_that_for_a_picture():
    for before, after in (
        (Lost(), Tracking),
        (stepped(searched(Lost(), place(0.5, detached=True)), None, broke=True), Candidate),
    ):
        state = searched(before, place(0.04, share=0.22, unexplained=0.6))
        assert isinstance(searched(state, replace(place(0.3), match=state.track.match)), after)


def test_missing_singular_patches_call_for_a_search():
    assert not schedule.search_is_due(stepped(tracking(), place(0.3), frames=60), POLICY)
    assert schedule.search_is_due(stepped(tracking(), place(0.01), frames=60), POLICY)


def test_a_pose_is_not_carried_for_ever_nor_across_a_jump_in_time():
    assert isinstance(stepped(tracking(), None, frames=round(POLICY.max_carried / FRAME) + 3), Lost)
    state, _ = transitions.after_time(tracking(), np.inf, True, POLICY)
    assert isinstance(state, Lost) and state.hint is None


def test_the_users_hint_needs_only_the_patches_and_runs_out():
    state = transitions.after_time(hints.suggested(np.eye(4), POLICY), np.inf, True, POLICY)[0]
    assert isinstance(searched(state, place(0.0, x=0.5)), Tracking) and isinstance(searched(state, place(0.0, x=3)), Candidate)
    assert stepped(state, None, frames=round(POLICY.user_hint_lasts / FRAME) + 1).hint is None


places = st.builds(
    place,
    st.floats(0, 0.5),
    detached=st.booleans(),
    contested=st.booleans(),
    x=st.sampled_from([0, 0.1, 9]),
    share=st.floats(0, 1),
    support=st.integers(0, 30),
    deviation=st.sampled_from([0.001, 0.3]),
    focal_jump=st.sampled_from([0, 0.05]),
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.none() | places, st.booleans(), st.lists(places, max_size=3)), max_size=12))
def test_whatever_happens_only_a_current_match_that_passes_the_check_is_tracking(frames):
    state = tracking()
    for seen, broke, found in frames:
        for state in (followed := stepped(state, seen, broke), searched(followed, *found)):  # noqa: B020
            assert not isinstance(state, Tracking) or (state.track.current and not objection(state.track.current, POLICY))
