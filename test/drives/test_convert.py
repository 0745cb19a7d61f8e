import csv

import numpy as np
import pytest
from rosbags.rosbag2 import Reader
from test_drive_folders import POSES, make_cambridge, put

from posefusion_ros.cli.main import main
from posefusion_ros.drives.trajectory_file import read_trajectory, write_trajectory
from posefusion_ros.geometry.trajectory import Trajectory

STAMPS = 1700000000_123456789 + 10**8 * np.arange(len(POSES))


@pytest.fixture
def convert(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_trajectory(tmp_path / "in.txt", Trajectory(STAMPS, POSES))
    return lambda *arguments, source="in.txt": main(["convert", str(source), *arguments])


def test_evo_reads_every_export(convert, evo_files, tmp_path):
    assert convert("--out", "a.tum") == convert("--out", "b.kitti") == convert("--out", "bag", "--format", "bag") == 0
    with Reader(tmp_path / "bag") as bag:
        from_bag = evo_files.read_bag_trajectory(bag, "/camera_pose")
    for read in (evo_files.read_tum_trajectory_file("a.tum"), evo_files.read_kitti_poses_file("b.kitti"), from_bag):
        assert np.allclose(read.poses_se3, POSES, atol=1e-6)
    assert np.allclose(from_bag.timestamps, STAMPS / 1e9, rtol=0, atol=1e-6)
    assert [int(line.replace(".", "")) for line in (tmp_path / "b.times.txt").read_text().split()] == STAMPS.tolist()


def test_a_csv_converts_back_to_the_nanosecond(convert, tmp_path):
    assert convert("--out", "a.csv") == convert("--out", "back.txt", source="a.csv") == 0
    assert read_trajectory(tmp_path / "back.txt").stamps.tolist() == STAMPS.tolist()
    assert np.allclose(read_trajectory(tmp_path / "back.txt").poses, POSES, atol=1e-6)


def test_a_drives_references_convert_and_their_image_names_stay_text(convert, tmp_path):
    table = make_cambridge(tmp_path / "scene")
    put(table, table.read_text().replace("seq9/frame00000", "=1+1"))
    assert convert("--out", "a.csv", "--names", str(table), source=table) == 0
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    assert [row["image"] for row in rows[:2]] == ["./=1+1.png", "seq9/frame00001.png"]
    assert np.allclose(read_trajectory(tmp_path / "a.csv").poses, POSES, atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["in.txt"], "exists"), (["b.kitti"], "b.times.txt exists"), (["b.bag"], "give --format"), (["b.txt", "--names=."], ".csv")],
)
def test_nothing_is_written_on_a_refusal(convert, tmp_path, capsys, arguments, message):
    put(tmp_path / "b.times.txt", "mine")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    assert convert("--out", *arguments) == 1
    assert message in capsys.readouterr().err
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before
