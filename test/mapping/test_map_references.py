"""When the images overrule the reference poses and the calibration, on made-up features along one aisle."""

from functools import partial

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import from_step, invert, separation, transform
from posefusion_ros.geometry.steps import stepped
from posefusion_ros.geometry.trajectory import Trajectory
from posefusion_ros.mapping.keyframes import Keyframe
from posefusion_ros.mapping.lens_error import LensError
from posefusion_ros.mapping.structure.held_back import STRETCHES, proven_corrections
from posefusion_ros.mapping.structure.posing import Poser
from posefusion_ros.mapping.survey import Survey, Workspace
from posefusion_ros.settings import MapSettings
from posefusion_ros.vision.features import Features

CAMERA, VIEWS, NOISE = Camera(640, 480, 500, 500, 319.5, 239.5), 60, 8e-4
STAMPS = np.arange(VIEWS) * 400_000_000


def aisle(sway=0.3):
    steps = np.zeros((VIEWS, 6))
    steps[:, 2], steps[:, 4] = 0.5 * np.arange(VIEWS), sway * np.sin(0.55 * np.arange(VIEWS))
    return from_step(steps)


def wandering(poses, metres=0.05, degrees=1.0):
    wander = gaussian_filter1d(np.random.default_rng(1).normal(size=(VIEWS, 6)), 1, axis=0)
    return stepped(poses, (wander - wander.mean(0)) / wander.std(0) * np.repeat([metres, np.radians(degrees)], 3) / 3**0.5)


def stretching(seen):
    """A lens that no `LensError` describes: it bends the image's rows but not its columns."""
    return seen * (1 + np.outer(seen[:, 1] ** 2, (0, 0.08)))


def posed(truth, stated, lens=lambda seen: seen, **settings):
    random = np.random.default_rng(0)
    points, sift = random.uniform((-7, -3, 2), (7, 3, 42), (1200, 3)), (255 * random.random((1200, 128)) ** 6).astype(np.uint8)
    keyframes = []
    for stamp, pose in zip(STAMPS.tolist(), truth, strict=True):
        local = transform(invert(pose), points)
        shown = (local[:, 2] > 2) & (local[:, 2] < 12) & CAMERA.contains(CAMERA.project(local))
        seen = lens(local[shown, :2] / local[shown, 2:]) + random.normal(0, 0.4 * NOISE, (shown.sum(), 2))
        features = partial(Features, seen, np.full(len(seen), NOISE), sift[shown])
        keyframes.append(Keyframe(stamp, CAMERA, partial(np.zeros, (480, 640), np.uint8), features))
    survey = Survey("aisle", [keyframes], [Trajectory(STAMPS, stated)], 8.0)
    references = survey.references()
    return Poser(survey, references, MapSettings(**settings), Workspace()).pose()[1], references, survey


@pytest.mark.parametrize("sway", [0, 0.3])
def test_images_that_drift_do_not_move_good_references(sway):
    poses, references, survey = posed(aisle(sway), aisle(sway), stretching)
    assert separation(poses, aisle(sway))[0].max() < 0.005
    assert not references.hand_eyes[0].mounting.any()
    assert survey.lens_errors.get(CAMERA, LensError()).focal == 0


@pytest.mark.parametrize("error", [LensError(focal=0.02), LensError(radial=-0.03), LensError(centre_x=0.01, centre_y=-0.01)])
def test_a_wrong_lens_is_corrected_and_the_references_stay(error):
    def lens(rays):
        return (1 + error.focal) * (1 + error.radial * (rays**2).sum(1, keepdims=True)) * rays + error[2:]

    poses, _, survey = posed(aisle(), aisle(), lens)
    assert np.allclose(poses, aisle())
    assert survey.lens_errors[CAMERA] == pytest.approx(error, abs=0.002)
    assert "Against its calibration" in survey.findings()[0]


def test_a_corrected_image_shows_each_ray_where_its_feature_is():
    error, image = LensError(0.02, -0.04, 0.01, 0.0), np.zeros((480, 640), np.uint8)
    image[98:103, 548:553] = 255
    features = partial(Features, CAMERA.rays(np.array([[550.0, 100.0]]))[:, :2], np.ones(1), np.zeros((1, 128)))
    corrected = error.corrector(CAMERA)(Keyframe(0, CAMERA, image.copy, features))
    spot = (np.indices(image.shape) * corrected.image).sum((1, 2))[::-1] / corrected.image.sum()
    assert corrected.camera.project(np.append(corrected.features.seen, 1)) == pytest.approx(spot, abs=0.1)


def test_a_wrong_mounting_is_mended():
    mounting = np.array([0.06, 0, -0.08, 0.02, 0.03, 0])
    poses, references, survey = posed(aisle(), aisle() @ invert(from_step(mounting)))
    assert references.hand_eyes[0].mounting == pytest.approx(mounting, abs=0.005)
    assert separation(poses, aisle())[0].max() < 0.01
    assert not survey.lens_errors


def test_wandering_references_are_mended_unless_fixed():
    stated = wandering(aisle())
    poses, _, survey = posed(aisle(), stated)
    assert np.median(separation(poses, aisle())[0]) < 0.4 * np.median(separation(stated, aisle())[0])
    assert not survey.lens_errors
    slightly = wandering(aisle(), 0.01, 0.15)
    assert np.allclose(posed(aisle(), slightly, fixed_references=True)[0], slightly)


def test_fixed_rotations_last_until_the_final_adjustment():
    stated = wandering(aisle(), 0.03, 0.2)
    poses, references, _ = posed(aisle(), stated, fixed_rotations=True)
    assert separation(poses, stated)[1].max() < 1e-5
    assert not references.held


def test_wandering_references_still_hold_the_shape_of_images_that_drift():
    poses, references, _ = posed(aisle(), wandering(aisle()), stretching)
    assert np.median(separation(poses, aisle())[0]) < 0.05
    assert not references.hand_eyes[0].mounting[:3].any()


@pytest.mark.parametrize(
    ("shown", "effect", "proven"),
    [
        (np.ones(STRETCHES), np.ones(STRETCHES), 0.5),
        (np.full(STRETCHES, 1e-3), np.ones(STRETCHES), 0),
        (np.eye(STRETCHES)[3], np.ones(STRETCHES), 0),
        (np.ones(STRETCHES), np.resize([3, -2], STRETCHES), 0),
    ],
    ids=["throughout", "unobservable", "in one stretch", "inconsistent"],
)
def test_a_correction_must_be_observable_and_hold_on_other_stretches(shown, effect, proven):
    random = np.random.default_rng(0)
    jacobian = 10 * shown[:, None] * random.normal(size=(STRETCHES, 50))
    columns = np.dstack([jacobian, 0.5 * effect[:, None] * jacobian + random.normal(size=jacobian.shape)])
    assert proven_corrections(columns.swapaxes(1, 2) @ columns, np.ones(1), np.zeros(1)) == pytest.approx([proven], abs=0.02)
