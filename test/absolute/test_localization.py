"""The estimators together, on simulated drives."""

import shutil

import numpy as np
import pytest
import torch
from small_hall import SMALL_HALL

from posefusion_ros.absolute.localizer import MapLocalizer
from posefusion_ros.cli.main import main
from posefusion_ros.drives.drive import Frame
from posefusion_ros.drives.opening import open_drive
from posefusion_ros.drives.trajectory_file import read_trajectory, write_trajectory
from posefusion_ros.evaluation.metrics import measure
from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import from_step, invert, separation, to_step
from posefusion_ros.geometry.projection import unit
from posefusion_ros.geometry.trajectory import Trajectory
from posefusion_ros.mapping.site import load_site
from posefusion_ros.pipeline import localize
from posefusion_ros.settings import AbsoluteSettings, FusionSettings, RelativeSettings
from posefusion_ros.simulation.drive import Scenario, SimulatedDrive
from posefusion_ros.vision.alignment import Templates, align
from posefusion_ros.vision.flow import FlowTracker
from posefusion_ros.vision.patches import SIDE, Pyramid, square_grid


def simulated(**scenario):
    return SimulatedDrive(Scenario(**SMALL_HALL | {"drive_seed": 3, "seconds": 6.0} | scenario))


def errors(fixes, drive):
    poses = drive.reference().poses
    return np.array([separation(fix.map_from_camera, pose)[0] if fix else np.inf for fix, pose in zip(fixes, poses, strict=True)])


def fused_errors(site, drive):
    return errors([located.fused.fix for located in localize(site, drive)], drive)


@pytest.fixture(scope="module")
def results(site_path, query_drive):
    return list(localize(site_path, open_drive(query_drive)))


def test_a_new_route_is_localized_to_millimetres(results, query_drive):
    found = errors([located.fused.fix for located in results], open_drive(query_drive))
    assert np.median(found) < 0.005
    assert (found < 0.05).mean() > 0.97


def test_relative_motion_has_the_right_direction_and_a_steady_scale(results, query_drive):
    truth, poses = open_drive(query_drive).reference().poses, [located.relative.epoch_from_camera for located in results]
    assert len({located.relative.epoch for located in results}) == 1
    true, found = (np.array([to_step(invert(p[i]) @ p[i + 12]) for i in range(12, len(truth) - 12, 12)]) for p in (truth, poses))
    assert np.degrees(np.median(np.linalg.norm(found[:, 3:] - true[:, 3:], axis=1))) < 0.25
    moving = np.linalg.norm(true[:, :3], axis=1) > 0.2
    true, found = true[moving, :3], found[moving, :3]
    assert np.degrees(np.median(np.linalg.norm(unit(found) - unit(true), axis=1))) < 5
    scales = np.linalg.norm(true, axis=1) / np.linalg.norm(found, axis=1)
    assert np.median(np.abs(np.diff(np.log(scales)))) < 0.05


def test_the_command_repeats_the_api_and_needs_no_reference_poses(results, site_path, query_drive, tmp_path):
    drive = shutil.copytree(query_drive, tmp_path / "drive", ignore=shutil.ignore_patterns("groundtruth.txt"))
    command = ["localize", str(site_path), str(drive), "--out", str(tmp_path / "poses.txt")]
    (tmp_path / "poses.txt").write_text("earlier")
    assert main(command) == main([*command, "--overwrite", "--absolute-out", command[-1]]) == 1
    assert (tmp_path / "poses.txt").read_text() == "earlier" and main([*command, "--overwrite"]) == 0
    expected = np.array([located.fused.fix.map_from_camera for located in results if located.fused.fix])
    assert read_trajectory(tmp_path / "poses.txt").poses == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    "scenario",
    [
        {"stock_changed": 0.4, "light": 0.45, "uneven_light": 0.3, "moving_objects": 1},
        {"motion": "handheld", "exposure": 0.012, "readout": 0.025, "seconds": 12.0},
        {"width": 1280, "height": 720, "field_of_view": 80.0, "distortion": -0.08, "seconds": 3.0},
        {"rate": 3.0, "seconds": 15.0},
    ],
    ids=["changed", "handheld", "another camera", "three frames a second"],
)
def test_harder_drives(site_path, scenario):
    found = fused_errors(site_path, simulated(**scenario))
    assert np.median(found) < 0.02
    assert (found < 0.25).mean() > 0.85
    assert found[np.isfinite(found)].max() < 0.25


def test_after_a_jump_the_old_pose_stops_and_the_new_one_returns(site_path):
    found = fused_errors(site_path, simulated(kidnaps=3, seconds=8.0))
    assert found[np.isfinite(found)].max() < 0.1
    assert np.isfinite(found).mean() > 0.85


@pytest.mark.parametrize("elsewhere", [{"site_seed": 2}, {"layout": "room", "size": 4.0}])
def test_another_site_gets_no_pose(site_path, elsewhere):
    assert np.isinf(fused_errors(site_path, simulated(rate=3.0, **elsewhere))).all()


def test_featureless_and_noise_images_get_no_pose(site_path):
    class Senseless(SimulatedDrive):
        def frame(self, stamp):
            random, ramp = np.random.default_rng(stamp), np.linspace(0, 255, 640) * np.ones((480, 1))
            images = [0 * ramp, 0 * ramp + 255, ramp, 255 * (ramp > 128), random.integers(0, 256, ramp.shape)]
            return Frame(stamp, images[stamp // 250_000_000 % len(images)].astype(np.uint8))

    drive = Senseless(Scenario(**SMALL_HALL, seconds=1.5, rate=8.0))
    assert not any(located.absolute or located.fused.fix for located in localize(site_path, drive))


def test_a_wrong_hint_is_not_believed(site_path):
    drive, localizer = simulated(site_seed=2, seconds=0.5), MapLocalizer(load_site(site_path), AbsoluteSettings())
    localizer.suggest(drive.reference().poses[0])
    assert not any(map(localizer.locate, map(FlowTracker(drive.camera).track, drive.frames())))


@pytest.mark.parametrize("is_corner", [False, True])
def test_a_tracked_patch_on_an_edge_says_little_along_it(is_corner):
    scene, camera = np.full((96, 96), 90.0), Camera(96, 96, 1.0, 1.0, 48.0, 48.0)
    scene[48:, 48 * is_corner :] = 120
    random, pixels, warps = np.random.default_rng(0), np.full((1, 2), 48.0), np.eye(2)[None]
    then, now = (Pyramid(random.normal(scene, noise).astype(np.uint8)) for noise in (2, 6))
    templates = Templates.of(then.sample(then.grids(pixels, warps, square_grid(SIDE // 2))[0]).reshape(1, SIDE, SIDE))
    plain, tracked = (align(camera, now, templates, pixels, warps, tracking=tracking) for tracking in (False, True))
    along, across = np.sqrt(np.linalg.eigvalsh(tracked.covariances[0]) / np.linalg.eigvalsh(plain.covariances[0]))[::-1]
    assert tracked.likeness[0] > 0.8 and across < 1.2
    assert along < 1.2 if is_corner else along > 10


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_cuda_agrees_with_the_cpu(site_path):
    drive = simulated(seconds=2.0)
    on_cpu, on_cuda = (
        errors([r.fused.fix for r in localize(site_path, drive, None, RelativeSettings(device), FusionSettings(device))], drive)
        for device in ("cpu", "cuda")
    )
    assert on_cuda == pytest.approx(on_cpu, abs=1e-3)


def test_another_systems_poses_are_fused_and_come_out_better(site_path, query_drive, tmp_path, capsys):
    truth = open_drive(query_drive).reference()
    steps = np.random.default_rng(0).normal(0, np.repeat([0.02, 0.003], 3), (len(truth), 6))
    noisy = Trajectory(truth.stamps, truth.poses @ np.array([from_step(step) for step in steps]))
    command = ["localize", str(site_path), str(query_drive), "--out", str(tmp_path / "poses.txt"), "--absolute-in"]
    write_trajectory(tmp_path / "late.txt", Trajectory(noisy.stamps + 3600 * 10**9, noisy.poses))
    assert main([*command, str(tmp_path / "late.txt")]) == 1
    assert "has the stamp of an image" in capsys.readouterr().err
    write_trajectory(tmp_path / "noisy.txt", noisy)
    assert main([*command, str(tmp_path / "noisy.txt")]) == 0
    before, after = (
        measure(truth.stamps, truth.poses, poses).metres for poses in (noisy, read_trajectory(tmp_path / "poses.txt"))
    )
    assert np.median(after) < 0.7 * np.median(before)
