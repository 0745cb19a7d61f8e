"""The pieces of mapping, on made-up points and poses."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from posefusion_ros.errors import PosefusionError
from posefusion_ros.evaluation.site_report import _arcs
from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import BODY_FROM_OPTICAL, from_step, invert, make_pose, separation, transform
from posefusion_ros.geometry.projection import project
from posefusion_ros.geometry.steps import stepped
from posefusion_ros.geometry.trajectory import Trajectory
from posefusion_ros.mapping.spool import Spool
from posefusion_ros.mapping.structure import bundle as bundles
from posefusion_ros.mapping.structure.adjustment import adjust, cut_tracks
from posefusion_ros.mapping.structure.bundle import Bundle, triangulate
from posefusion_ros.mapping.structure.point_filters import gibbs_removal, one_per_view, passing_points, separate_clusters
from posefusion_ros.mapping.structure.references import References
from posefusion_ros.mapping.structure.tracks import Floors, closed_by_a_third, spatially_consistent
from posefusion_ros.settings import MapSettings
from posefusion_ros.threads import ahead
from posefusion_ros.upkeep.study import Trials
from posefusion_ros.upkeep.updating import _in_plain_sight

NOISE = 5e-4
seeded = settings(derandomize=True, max_examples=8, deadline=None)


def scene(seed, points=40, views=8):
    random = np.random.default_rng(seed)
    truth = random.uniform((-3, -2, 5), (3, 2, 9), (points, 3))
    poses = stepped(np.eye(4), random.normal(0, [1, 1, 0.3, 0.05, 0.05, 0.05], (views, 6)))
    seen = np.vstack([project(transform(invert(pose), truth))[0] for pose in poses])
    seen += random.normal(0, NOISE, seen.shape)
    whitening = np.tile(np.eye(2) / NOISE, (len(seen), 1, 1))
    return Bundle(truth, np.tile(np.arange(points), views), np.arange(views).repeat(points), seen, whitening), poses


def priors_at(poses):
    stamps = np.arange(len(poses)) * 10**9
    return References([Trajectory(stamps, poses)], [stamps], 7.0)


@seeded
@given(st.integers(0, 1000), st.integers(20, 200))
def test_adjusting_in_parts_changes_nothing(seed, part_size):
    bundle, poses = scene(seed)
    start = stepped(poses, np.random.default_rng(seed).normal(0, 0.004, (len(poses), 6)))
    whole = adjust(triangulate(bundle, start), start, priors_at(start), 20)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bundles, "PART_SIZE", part_size)
        parted = adjust(triangulate(bundle, start), start, priors_at(start), 20)
    assert np.allclose(whole[0].points, parted[0].points, atol=1e-3) and np.allclose(whole[1], parted[1], atol=1e-4)


def test_fixed_rotations_move_only_the_positions():
    bundle, poses = scene(0)
    start = stepped(poses, np.random.default_rng(0).normal(0, [0.03] * 3 + [0.001] * 3, (len(poses), 6)))
    metres, radians = separation(adjust(bundle, start, priors_at(start), 20, fixed_rotations=True)[1], start)
    assert radians.max() < 1e-6 and np.median(metres) > 0.01


def learnt(delay, mounting, seed):
    def truth(seconds):
        turns = Rotation.from_rotvec(np.outer(0.3 * seconds + 0.8 * np.sin(1.7 * seconds), (0, 0, 1))).as_matrix()
        return (
            make_pose(turns, np.column_stack([8 * np.cos(seconds / 9), 5 * np.sin(seconds / 7), 0 * seconds])) @ BODY_FROM_OPTICAL
        )

    seconds = np.arange(0, 200, 0.05)
    wander = gaussian_filter1d(np.random.default_rng(seed).normal(size=(len(seconds), 6)), 10, axis=0)
    stated = stepped(truth(seconds - delay) @ invert(from_step(mounting)), wander / wander.std() * np.repeat([0.03, 0.01], 3))
    stamps = (seconds * 1e9).round().astype(np.int64)
    priors = References([Trajectory(stamps, stated)], [stamps[8:-8:8]], 10.0)
    for _ in range(4):
        priors.learn(truth(seconds[8:-8:8]))
    return priors


@seeded
@given(st.integers(0, 1000), st.sampled_from([-0.1, -0.03, 0.03]))
def test_a_clock_offset_and_a_mounting_error_are_found_under_wander(seed, delay):
    mounting = np.array([0.08, 0, -0.06, 0.03, 0.02, 0])
    priors = learnt(delay, mounting, seed)
    assert priors.hand_eyes[0].delay == pytest.approx(delay, abs=0.006)
    assert np.allclose(priors.hand_eyes[0].mounting, mounting, atol=[0.015] * 3 + [0.005] * 3)
    assert np.allclose(priors.deviations[::3], (0.03, 0.01), rtol=0.2)
    assert ("ms early" if delay > 0 else "ms late") in " ".join(priors.findings(priors.poses))


def test_wander_alone_is_seldom_taken_for_an_offset():
    hand_eyes = [learnt(0.0, np.zeros(6), seed).hand_eyes[0] for seed in range(8)]
    assert sum(bool(one.delay or one.mounting.any()) for one in hand_eyes) <= 1


def test_a_match_that_leaves_its_neighbours_is_dropped():
    first = np.random.default_rng(0).uniform(-0.5, 0.5, (300, 2))
    second = 1.1 * first + 0.05
    second[:10] *= -1
    kept = spatially_consistent(np.stack([first, second]), 0.12)
    assert not kept[:10].any() and kept[10:].mean() > 0.98


def test_only_matches_in_a_triangle_pass_the_three_point_criterion():
    assert closed_by_a_third(np.array([[0, 1], [1, 2], [0, 2], [2, 3], [4, 5]])).tolist() == [[0, 1], [1, 2], [0, 2]]
    assert not len(closed_by_a_third(np.empty((0, 2), int)))


def test_floor_overlap_falls_with_the_turn():
    turns = Rotation.from_rotvec(np.outer(np.radians([0, 0, 45, 180]), (0, 0, 1))).as_matrix()
    floors = Floors([Camera(640, 480, 320, 320, 320, 240)] * 4, make_pose(turns, np.zeros((4, 3))) @ BODY_FROM_OPTICAL, 10)
    assert [floors.overlap(0, other) for other in (1, 2, 3)] == pytest.approx([1, 0.5, 0], abs=0.1)


def test_two_points_in_one_track_are_separated():
    bundle, poses = scene(1, points=2, views=12)
    merged = replace(bundle, point=0 * bundle.point, points=np.zeros((1, 3)))
    split = separate_clusters(merged, poses, np.full(12, 500.0), 2.0)
    assert len(set(zip(split.point, bundle.point, strict=True))) == len(set(split.point))
    assert np.sort(split.view_counts())[-2] >= 10


def test_gibbs_removal_drops_the_one_bad_sighting():
    bundle, poses = scene(2)
    bundle.seen[5] += 30 * NOISE
    assert np.flatnonzero(~gibbs_removal(bundle, poses, 0.5)[1]).tolist() == [5]


def test_an_image_keeps_its_best_match_for_a_point():
    bundle, poses = scene(3)
    doubled = bundle.keep(np.array([0, *range(len(bundle.point))]))
    doubled.seen[0] += 20 * NOISE
    assert one_per_view(doubled, poses).tolist() == list(range(1, len(doubled.point)))


@pytest.mark.parametrize(
    ("stage", "dropped"),
    [
        ({}, []),
        ({"min_matches": 3}, [0]),
        ({"exclusion_limit": 1.0}, [1]),
        ({"deviation_cut": 3.0}, [1]),
        ({"hard_limit": 0.05}, [0, 1]),
        ({"min_neighbours": 2, "neighbour_radius": 0.5}, [2]),
        ({"site_bounds": "-9,-9,0, 9,9,20"}, [2]),
    ],
)
def test_each_point_stage_drops_what_it_names(stage, dropped):
    bundle, errors = scene(4)[0], np.full(40, 0.2)
    bundle = bundle.keep((bundle.point != 0) | (bundle.view < 2))
    errors[1], bundle.points[2] = 5, (0, 0, 50)
    assert np.flatnonzero(~passing_points(bundle, errors, 7.0, MapSettings(**stage))).tolist() == dropped


@pytest.mark.parametrize("bounds", ["1 2 3", "0 0 0 1 1 x", "0 0 0 1 -1 1", "0 0 0 1 1 nan"])
def test_bad_bounds_are_refused(bounds):
    with pytest.raises(PosefusionError, match="six numbers"):
        MapSettings(site_bounds=bounds)


def test_cut_tracks_keep_every_sighting_and_tie_only_neighbouring_views():
    random = np.random.default_rng(0)
    point, view = random.permutation(np.array([[0] * 40 + [2] * 5, [*range(40), *range(5)]]), axis=1)
    whole = Bundle(random.normal(size=(3, 3)), point, view, np.column_stack([point, view]), np.zeros((45, 2, 2)))
    cut = cut_tracks(whole, 16)
    assert cut.view_counts().tolist() == [16, 16, 8, 5]
    assert np.array_equal(cut.points[cut.point], whole.points[cut.seen[:, 0]])
    assert np.array_equal(cut.view, cut.seen[:, 1])
    assert max(np.ptp(cut.view[cut.point == each]) for each in range(4)) == 15


def test_a_patch_is_gone_only_if_something_as_far_away_shows_in_its_place():
    camera, expected = Camera(640, 480, 500, 500, 320, 240), np.array([[x, 0, 5.0] for x in (-2, -1, 0, 1)])
    swapped, removed, hidden = (share * expected[row] for row, share in enumerate((0.98, 1.5, 0.6)))
    there = np.array([np.add(point, (0, offset, 0)) for point in (swapped, removed, hidden) for offset in (-0.05, 0.05)])
    assert _in_plain_sight(camera, expected, there).tolist() == [True, True, False, False]


def test_a_study_outlives_a_lost_trial_and_half_a_line(tmp_path):
    pytest.importorskip("optuna")

    def opened():
        return Trials(str(tmp_path / "study"), "map", {"size": (1, 2, 3)}, [{"size": 1}, {"size": 2}])

    assert opened().begin().params == {"size": 1}
    with (tmp_path / "study").open("ab") as file:
        file.write(b'{"op_code":4,"wor')
    for cost in (0.5, 0.25):
        study = opened()
        study.finish(study.begin(), cost)
    assert opened().results() == [(0.5, {"size": 2}), (0.25, {"size": 1})]


@pytest.mark.parametrize(
    ("weak", "arcs"), [("00111000", "90° to 180°"), ("11010001", "135° and 315° to 45°"), ("11111111", "every way")]
)
def test_weak_headings_are_named_as_arcs(weak, arcs):
    assert _arcs(np.array(list(weak)) == "1") == arcs


def test_the_spool_returns_each_value_from_any_thread():
    spool = Spool()
    loaders = list(ahead(lambda size: spool.put(np.arange(size)), range(0, 50_000, 500), workers=4))
    assert all(np.array_equal(load(), np.arange(500 * index)) for index, load in enumerate(loaders))
