"""`posefusion replay` as a user runs it. It plays in real time, so these tests ask nothing of delay and little of recall."""

import json
import shutil
import signal
import subprocess
import sys

import numpy as np
import psutil
import pytest

pytest.importorskip("rclpy", reason="ROS 2 is not installed")

from live_rig import wait_for

from posefusion_ros.drives.opening import open_drive
from posefusion_ros.drives.trajectory_file import read_trajectory
from posefusion_ros.geometry.pose import separation


def start_replay(*arguments):
    command = [sys.executable, "-m", "posefusion_ros", "replay", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def nodes_of(replay):
    process = psutil.Process(replay.pid)
    wait_for(lambda: len(process.children()) == 4)
    return process.children()


def have_ended(processes):
    def has_ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(has_ended, processes))


def test_a_looped_replay_writes_accurate_laps_and_its_figures(site_path, query_drive, tmp_path):
    drive = shutil.copytree(query_drive, tmp_path / "007 drive: é", ignore=shutil.ignore_patterns("groundtruth.txt"))
    (drive / "rgb.txt").write_text("".join((query_drive / "rgb.txt").read_text().splitlines(keepends=True)[:70]))
    sorted((drive / "rgb").iterdir())[30].write_bytes(b"damaged")
    out, absolute, stats = tmp_path / "fused.txt", tmp_path / "absolute.txt", tmp_path / "stats.json"
    replay = start_replay(
        site_path,
        drive,
        "--out",
        out,
        "--absolute-out",
        absolute,
        "--stats",
        stats,
        "--loop-minutes",
        0.09,
        "--reasons-out",
        tmp_path / "reasons.txt",
    )
    nodes = nodes_of(replay)
    printed, complaints = replay.communicate()
    assert replay.returncode == 0, complaints
    assert have_ended(nodes) and complaints.count("skipped the image") == 1

    figures, truth = json.loads(stats.read_text()), open_drive(query_drive)
    laps = sorted((tmp_path / "fused.txt.laps").iterdir())
    assert len(laps) == figures["laps"] and laps[0].read_text() == out.read_text()
    assert figures["poses"] == sum(len(read_trajectory(lap)) for lap in laps)
    assert figures["poses"] + sum(figures["reasons"].values()) == figures["frames"]
    assert len((tmp_path / "reasons.txt").read_text().splitlines()[1:]) + len(read_trajectory(out)) == figures["frames"] / len(
        laps
    )
    for trajectory in map(read_trajectory, [absolute, *laps]):
        assert len(trajectory) > 15 and np.isin(trajectory.stamps, truth.stamps()).all()
        metres = separation(trajectory.poses, truth.reference().at(trajectory.stamps)[0])[0]
        assert np.median(metres) < 0.03 and metres.max() < 0.25
    assert f"{figures['delay_p99_ms']:.1f} ms 99th" in printed
    assert all(node["memory_peak_mb"] > 0 and node["cores"] > 0 for node in figures["nodes"].values())


@pytest.mark.parametrize(("damaged", "cause"), [("site", "map"), ("drive", "is not a drive")])
def test_bad_input_gets_one_line_and_no_output(site_path, query_drive, tmp_path, damaged, cause):
    (tmp_path / "empty").mkdir()
    inputs = {"site": site_path, "drive": query_drive, damaged: tmp_path / "empty"}
    replay = start_replay(*inputs.values(), "--out", tmp_path / "poses.txt")
    (line,) = replay.communicate()[1].splitlines()
    assert replay.returncode == 1 and cause in line and str(tmp_path / "empty") in line
    assert [path.name for path in tmp_path.iterdir()] == ["empty"]


@pytest.mark.parametrize("ending", ["interrupted", "killed", "a node dies"])
def test_no_process_or_output_is_left_behind(site_path, query_drive, tmp_path, monkeypatch, ending):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    replay = start_replay(site_path, query_drive, "--out", tmp_path / "poses.txt", "--loop-minutes", 5)
    nodes = nodes_of(replay)
    if ending == "a node dies":
        nodes[0].kill()
    else:
        replay.send_signal(signal.SIGTERM if ending == "interrupted" else signal.SIGKILL)
    complaints = replay.communicate()[1]
    wait_for(lambda: have_ended(nodes))
    assert replay.returncode and "Traceback" not in complaints and not (tmp_path / "poses.txt").exists()
    assert ("node ended with status -9" in complaints) == (ending == "a node dies")


def test_the_demo(tmp_path):
    ended = subprocess.run([sys.executable, "-m", "posefusion_ros", "demo", "--out", tmp_path], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    fused = json.loads((tmp_path / "run-1/report/report.json").read_bytes())["trajectories"]["fused"]
    assert fused["position_m"]["median"] < 0.01 and not fused["over_25cm"]
    assert (tmp_path / "run-1/demo.jpg").stat().st_size > 20_000
