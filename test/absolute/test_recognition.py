"""A place is accepted only on evidence that repeating structure cannot give."""

from dataclasses import replace

import numpy as np
import pytest

from posefusion_ros.absolute.localizer import MapLocalizer
from posefusion_ros.absolute.patch_matcher import PatchMatcher
from posefusion_ros.absolute.policy import Policy
from posefusion_ros.absolute.singular import SingularPatches
from posefusion_ros.absolute.twins import Twins
from posefusion_ros.absolute.view import View
from posefusion_ros.absolute.voting import FloorVote
from posefusion_ros.geometry.pose import BODY_FROM_OPTICAL, invert, make_pose, separation, transform
from posefusion_ros.geometry.projection import project
from posefusion_ros.mapping.builder import build_site
from posefusion_ros.mapping.places import Places
from posefusion_ros.settings import AbsoluteSettings, MapSettings
from posefusion_ros.simulation.drive import Scenario, SimulatedDrive
from posefusion_ros.vision.flow import FlowTracker
from posefusion_ros.vision.patches import Pyramid

SURVEY = Scenario(site_seed=5, layout="aisles", size=12.0, motion="survey", seconds=90.0, rate=3.0)


@pytest.fixture(scope="module")
def aisles():
    return build_site([SimulatedDrive(SURVEY)], MapSettings(keyframe_spacing=0.2))


def test_a_cold_start_never_picks_a_twin_aisle(aisles):
    """The survey is thin and most views hold only bare, repeating wall, so few of them can be placed at all."""
    drive = SimulatedDrive(replace(SURVEY, drive_seed=2, motion="robot", seconds=40.0, rate=1.0, stock_changed=0.3, kidnaps=9))
    localizer, errors = MapLocalizer(aisles, AbsoluteSettings()), []
    for frame, truth in zip(drive.frames(), drive.reference().poses, strict=True):
        localizer.forget()
        if fix := localizer.locate(FlowTracker(drive.camera).track(frame)):
            errors.append(separation(fix.map_from_camera, truth)[0])
    assert len(errors) >= 3
    assert np.max(errors) < 0.1


def test_a_twin_aisle_has_the_structure_but_not_the_singular_patches(aisles):
    drive, places = SimulatedDrive(replace(SURVEY, noise=3.0)), Places(aisles)
    matcher = PatchMatcher(aisles, places)
    singular, right, wrong = SingularPatches(aisles, Twins(aisles, places), matcher), [], []
    for stamp, truth in zip(drive.stamps()[::6].tolist(), drive.reference().poses[::6], strict=True):
        image = drive.frame(stamp).image
        view = View(drive.camera, image, Pyramid(image))
        twin = make_pose(np.eye(3), [0, -np.sign(truth[1, 3]) * drive.scene.twin_pitch, 0]) @ truth
        if (match := matcher.match(view, twin, matcher.select(view.camera, twin, 300), 0)) and match.share > 0.2:
            right.append(singular.tally(view, truth).share)
            wrong.append(singular.tally(view, match.map_from_camera).share)
    assert len(wrong) >= 3
    assert max(wrong) < Policy.promising_evidence < max(right)
    assert np.mean(right) > 4 * np.mean(wrong)


@pytest.mark.parametrize("seed", range(3))
def test_the_floor_vote_finds_a_few_right_matches_among_thousands(aisles, seed):
    random = np.random.default_rng(seed)
    view = random.choice(np.flatnonzero(np.diff(aisles.features_seen.indptr) > 150))
    right = random.choice(aisles.features_seen[view].indices, 60, replace=False)
    seen = project(transform(invert(aisles.keyframes[view]), aisles.feature_points[right]))[0]
    seen = np.vstack([seen, random.uniform(-0.5, 0.5, (3000, 2))])
    points = np.concatenate([right, random.integers(len(aisles.feature_points), size=3000)])
    groups = FloorVote(aisles, Places(aisles)).groups(aisles.keyframes[0], seen, points, np.ones(len(points)))
    assert any((group < 60).sum() > max(30, len(group) / 2) for group in groups)


def test_the_vertical_is_found_in_a_map_whose_y_is_down(aisles):
    turned = aisles.moved(invert(BODY_FROM_OPTICAL), 1.0)
    assert Places(aisles).map_from_level[:, 2].tolist() == [0, 0, 1]
    assert Places(turned).map_from_level[:, 2].tolist() == [0, 1, 0]


def test_the_half_turn_of_a_symmetric_building_is_found(aisles):
    twins = Twins(aisles, Places(aisles))
    rich = np.argsort(-np.diff(aisles.patches_seen.indptr))[:10]
    half_turns = np.array([next(twins.symmetries(aisles.patches_seen[view].indices)) for view in rich])
    assert np.allclose(half_turns[:, :3, :3], np.diag([-1, -1, 1]))
    # The simulated building is centred on the origin.
    assert (np.linalg.norm(half_turns[:, :3, 3], axis=1) < 0.05).any()


def test_a_calm_view_that_suddenly_loses_a_third_of_its_tracks_has_jumped():
    drive = SimulatedDrive(Scenario(site_seed=5, motion="steady", speed=0.3, seconds=0.5))
    *frames, last = drive.frames()
    restocked = last.image.copy()
    restocked[:, :260] = np.flip(restocked[:, :260])
    for image, jumped in ((last.image, False), (restocked, True)):
        tracker = FlowTracker(drive.camera)
        before = [tracker.track(frame) for frame in frames][-1]
        flow = tracker.track(replace(last, image=image))
        assert flow.broken == jumped
        assert flow.tracked.sum() > 0.6 * before.tracked.sum()
