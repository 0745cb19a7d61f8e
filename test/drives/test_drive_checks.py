import shutil

import cv2
import numpy as np
import pytest
from drive_making import HARMLESS, MISTAKES, Altered

from posefusion_ros.cli.main import main
from posefusion_ros.drives.checks import check_drive, find_mistakes
from posefusion_ros.drives.drive import Frame
from posefusion_ros.drives.opening import open_drive
from posefusion_ros.drives.trajectory_file import write_trajectory
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.pose import from_step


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
