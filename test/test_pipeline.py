"""`localize` on a drive whose camera freezes: every frame is answered, and the wheels carry the pose."""

import shutil

import numpy as np
import pytest

from posefusion_ros.cli.main import main
from posefusion_ros.drives.opening import open_drive
from posefusion_ros.drives.trajectory_file import read_trajectory
from posefusion_ros.geometry.pose import separation

FRAMES, FROZEN_FROM = 70, 40


@pytest.fixture
def freezing(query_drive, tmp_path):
    drive = shutil.copytree(query_drive, tmp_path / "drive")
    rows = [line.split() for line in (drive / "rgb.txt").read_text().splitlines()[1 : FRAMES + 1]]
    for _, name in rows[FROZEN_FROM:]:
        shutil.copy(drive / rows[FROZEN_FROM - 1][1], drive / name)
    (drive / "rgb.txt").write_text("".join(f"{stamp} {name}\n" for stamp, name in rows))
    return drive


def localized(site, drive, folder):
    assert main(["localize", str(site), str(drive), f"--out={folder}/poses", f"--reasons-out={folder}/reasons"]) == 0
    return read_trajectory(folder / "poses"), [line.split()[1] for line in (folder / "reasons").read_text().splitlines()[1:]]


def test_the_wheels_carry_the_pose(site_path, freezing, tmp_path):
    (poses, reasons), drive = localized(site_path, freezing, tmp_path), open_drive(freezing)
    truth = drive.reference().at(drive.stamps())[0]
    assert separation(truth[FROZEN_FROM], truth[-1])[0] > 0.5, "the drive must move for this test"
    assert np.isin(drive.stamps()[FROZEN_FROM:], poses.stamps).all() and len(poses) + len(reasons) == FRAMES
    assert separation(poses.poses[-20:], truth[-20:])[0].max() < 0.06


def test_without_their_mounting_the_frames_are_counted_as_frozen(site_path, freezing, tmp_path, capsys, caplog):
    (freezing / "mounting.txt").unlink()
    poses, reasons = localized(site_path, freezing, tmp_path)
    assert len(poses) + len(reasons) == FRAMES and reasons[-25:] == ["frozen"] * 25
    printed = capsys.readouterr()
    assert f"{reasons.count('frozen')} frozen" in printed.out and "mounting.txt" in printed.err + caplog.text
