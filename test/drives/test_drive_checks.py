import shutil

import cv2
import numpy as np
import pytest
from drive_making import HARMLESS, MISTAKES, Altered, as_body

from posefusion_ros.cli.main import main
from posefusion_ros.drives.checks import check_drive, find_mistakes
from posefusion_ros.drives.drive import Frame
from posefusion_ros.drives.mistakes.image_pairs import ImagePair
from posefusion_ros.drives.mistakes.lens import fit_lens
from posefusion_ros.drives.mistakes.poses import Comparison
from posefusion_ros.drives.opening import open_drive
from posefusion_ros.drives.trajectory_file import write_trajectory
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.pose import from_step, invert, transform
from posefusion_ros.geometry.trajectory import Trajectory


@pytest.fixture(scope="module")
def drive(mapping_drive):
    return open_drive(mapping_drive)


@pytest.mark.parametrize("name", HARMLESS)
def test_a_good_drive_passes(drive, name):
    assert list(find_mistakes(Altered(drive, **HARMLESS[name]))) == []


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_named(drive, name):
    change, message = MISTAKES[name]
    with pytest.raises(PosefusionError, match=message):
        check_drive(Altered(drive, **change))


def test_stills_are_checked_too(drive):
    good, bad = Altered(drive), Altered(drive, **MISTAKES["body"][0])
    good.is_sequence = bad.is_sequence = False
    assert list(find_mistakes(good)) == []
    with pytest.raises(PosefusionError, match="body frame"):
        check_drive(bad)


def pairs_along(route, zoom=1.0):
    random, pairs = np.random.default_rng(0), []
    for index in range(len(route) - 1):
        motion = invert(route.poses[index + 1]) @ route.poses[index]
        points = random.uniform((-0.5, -0.3, 1), (0.5, 0.3, 1), (150, 3)) * random.uniform(4, 30, (150, 1))
        seen = [zoom * own[:, :2] / own[:, 2:] + random.normal(0, 1e-3, (150, 2)) for own in (points, transform(motion, points))]
        pairs.append(ImagePair(tuple(route.stamps[index : index + 2].tolist()), *seen, 1 / 300, motion).refined(motion))
    return pairs


def road(turn):
    poses = np.array([np.linalg.matrix_power(from_step(np.array([0, 0, 1, 0, turn, 0])), index) for index in range(15)])
    return Trajectory(np.arange(15) * 100_000_000, poses)


@pytest.mark.parametrize("turn", [0.0, 0.25])
def test_only_a_turn_shows_the_lens_of_a_camera_that_faces_ahead(turn):
    route = road(turn)
    fit = fit_lens(pairs_along(route, zoom=1.3), invert(route.poses[1:]) @ route.poses[:-1], np.zeros(14))
    assert np.isfinite(fit.deviations).tolist() == [bool(turn)] * 2
    assert (fit.zoom, fit.radial) == pytest.approx((1.3 if turn else 1, 0), abs=0.04)


def test_a_straight_drive_names_every_mistake_that_fits_and_no_clock():
    route = road(0.0)
    cause = Comparison(pairs_along(route), Trajectory(route.stamps, as_body(route.poses)), True).explanation(0)
    assert "body frame" in cause and "another frame" in cause and "cannot show which" in cause
    assert "clock" not in cause


def test_a_camera_that_only_turns(drive):
    turns = np.array([from_step(np.array([0, 0, 0, 0, 0.25 * np.sin(index / 4), 0])) for index in range(len(drive))])
    turns[:, :3, 3] = np.random.default_rng(0).normal(0, 0.02, (len(turns), 3))
    turning, image, lens = Altered(drive, lambda _: turns), next(drive.frames()).image, drive.camera.matrix
    warps = dict(zip(drive.stamps().tolist(), lens @ turns[:, :3, :3].swapaxes(1, 2) @ np.linalg.inv(lens), strict=True))
    turning.frames = lambda only=warps: (Frame(each, cv2.warpPerspective(image, warps[each], image.shape[::-1])) for each in only)
    with pytest.raises(PosefusionError, match="no parallax"):
        check_drive(turning)


def test_info_names_a_mistake_and_the_option_that_it_names_mends_it(drive, tmp_path, capsys):
    copy, spoiled = shutil.copytree(drive.path, tmp_path / "drive"), Altered(drive, **MISTAKES["w first"][0]).reference()
    write_trajectory(copy / "groundtruth.txt", spoiled)
    assert main(["info", str(copy)]) == 0
    assert "(give --quaternion-order wxyz)" in capsys.readouterr().out.split("mistake:")[1]
    assert main(["info", str(copy), "--quaternion-order", "wxyz"]) == 0
    assert "no mistake found" in capsys.readouterr().out
