"""Troubled cameras in the simulated hall: poses where the images allow them, and never a wrong one."""

import re
from dataclasses import replace

import numpy as np
import pytest
from small_hall import SMALL_HALL, simulate

from posefusion_ros.absolute.localizer import MapLocalizer
from posefusion_ros.absolute.patch_matcher import PatchMatcher
from posefusion_ros.absolute.view import View
from posefusion_ros.cli.main import main
from posefusion_ros.drives.calibration import read_calibration
from posefusion_ros.estimates import Reason
from posefusion_ros.geometry.pose import from_step, separation
from posefusion_ros.mapping.places import Places
from posefusion_ros.mapping.site import load_site
from posefusion_ros.pipeline import locate, track
from posefusion_ros.settings import AbsoluteSettings
from posefusion_ros.simulation.drive import Scenario, SimulatedDrive
from posefusion_ros.vision.flow import FlowTracker
from posefusion_ros.vision.patches import Pyramid


@pytest.fixture(scope="module")
def site(site_path):
    return load_site(site_path)


def simulated(**scenario):
    return SimulatedDrive(Scenario(**SMALL_HALL | {"drive_seed": 3, "seconds": 2.0, "quick": True} | scenario))


@pytest.mark.parametrize(
    "trouble, posed",
    [
        ({"focal_error": 0.05}, 0.6),
        ({"forklift": 0.3, "drive_seed": 8}, 0.8),
        ({"forklift": 0.55, "drive_seed": 8}, 0.6),
        ({"rack_moved": 1.3, "drive_seed": 8}, 0),
        ({"rate": 3.0, "seconds": 8.0, "speed": 1.5}, 0.9),
        ({"stock_pushed": 0.5, "drive_seed": 8}, 0.8),
        ({"flicker": 0.4, "readout": 0.03, "exposure_jumps": 1.5}, 0.9),
        ({"dots": 2500}, 0.9),
        ({"shake": 15}, 0.8),
        ({"repeats": 0.2}, 0.95),
        ({"screen": 0.5, "trouble_start": 0.5}, 0.2),
        ({"screen": 0.5, "seconds": 0.6}, 0),
    ],
    ids=str,
)
def test_a_troubled_drive_gets_no_wrong_pose(site, trouble, posed):
    drive = simulated(**trouble)
    seen = list(locate(track(drive), MapLocalizer(site, AbsoluteSettings())))
    errors = [
        separation(one.fix.map_from_camera, true)[0] for one, true in zip(seen, drive.reference().poses, strict=True) if one.fix
    ]
    assert len(errors) >= posed * len(drive) and max(errors, default=0) < 0.15
    assert all(bool(one.fix) != bool(one.reason) for one in seen)


def test_a_still_with_fifteen_patches_gets_its_pose_with_the_features(site):
    drive = simulated()
    frame, truth = next(drive.frames()), drive.reference().poses[0]
    chosen = PatchMatcher(site, Places(site)).select(drive.camera, truth, 15).index
    thin = site.keep(np.arange(len(site.feature_points)), chosen)
    fix = MapLocalizer(thin, AbsoluteSettings()).locate(FlowTracker(drive.camera).track(frame))
    assert separation(fix.map_from_camera, truth)[0] < 0.03


@pytest.mark.parametrize("error", [0, -0.07])
def test_a_match_that_has_settled_on_the_stated_focal_length_is_tried_with_others(site, error):
    drive, matcher = simulated(focal_error=error), PatchMatcher(site, Places(site))
    flow, truth = FlowTracker(drive.camera).track(next(drive.frames())), drive.reference().poses[0]
    view = View(flow.camera, flow.image, Pyramid(flow.image))
    nearer = truth @ from_step(np.array([0, 0, -error * site.depth, 0, 0, 0]))
    stuck = matcher.match(view, nearer, matcher.select(view.camera, nearer, 300), 0, wide=True)
    better = matcher.through_other_lens(stuck, view.lens)
    assert (better is None) == (error == 0) == (separation(stuck.map_from_camera, truth)[0] < 0.1)
    assert separation((better or stuck).map_from_camera, truth)[0] < 0.05


def test_a_frame_with_no_pose_says_what_is_wrong_with_it(site):
    frame, localizer = next(simulated(site_seed=2).frames()), MapLocalizer(site, AbsoluteSettings())
    images = {
        Reason.DARK: frame.image // 30,
        Reason.BLOCKED: 0 * frame.image + 120,
        Reason.BLURRED: next(simulated(site_seed=2, shake=30).frames()).image,
        Reason.UNMAPPED: frame.image[::-1].copy(),
    }
    for reason, image in images.items():
        localizer.forget()
        assert not localizer.locate(FlowTracker(simulated().camera).track(replace(frame, image=image)))
        assert localizer.reason is reason


def test_localize_saves_the_calibration_that_a_drive_shows(site_path, tmp_path, capsys):
    drive = simulate(tmp_path / "drive", drive_seed=3, seconds=3.0, rate=10.0, quick=True, focal_error=0.03)
    command = ["localize", str(site_path), str(drive), "--out", str(tmp_path / "poses.txt"), "--overwrite"]
    assert main(command) == 0 and re.search(r"focal length is \+(2.9|3.0|3.1)% off", capsys.readouterr().out)
    assert main([*command, "--calibration-out", str(tmp_path / "poses.txt")]) == 1
    assert main([*command, "--calibration-out", str(tmp_path / "camera.yaml")]) == 0
    assert read_calibration(tmp_path / "camera.yaml").fx == pytest.approx(simulated().camera.fx, rel=0.002)
