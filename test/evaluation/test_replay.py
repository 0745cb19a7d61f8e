"""The parts of a replay that need no ROS."""

import numpy as np
import pytest

from posefusion_ros.errors import PosefusionError
from posefusion_ros.estimates import Reason
from posefusion_ros.evaluation.replay.processes import camera_environment, isolated_environment
from posefusion_ros.evaluation.replay.recording import Lap, Recording
from posefusion_ros.evaluation.replay.session import Replay, run_replay


def test_figures_count_from_the_first_fix_and_by_the_minute():
    recording = Recording()
    for start, answered, delay in ((0, [3, 4], 0.01), (125, [2, 3, 4], 0.03)):
        recording.laps.append(Lap(sent={stamp: start + stamp for stamp in (1, 2, 3, 4)}))
        recording.note_absolute(2, np.eye(4))
        for stamp in [*answered, 99]:
            recording.note_fused(stamp, np.eye(4), start + stamp + delay)
    figures = recording.figures()
    assert (figures["frames"], figures["poses"], figures["share_with_pose_after_first_fix"]) == (8, 5, 5 / 6)
    assert [minute["delay_median_ms"] for minute in figures["minutes"]] == pytest.approx([10, 30])


def test_each_frame_with_no_pose_gets_a_reason():
    recording = Recording()
    recording.laps.append(Lap(sent={stamp: float(stamp) for stamp in range(1, 8)}))
    for stamp in (1, 4, 5, 6, 7):
        recording.note_absolute(stamp, np.eye(4))
    for stamp in (1, 6):
        recording.note_fused(stamp, np.eye(4), stamp + 0.01)
        recording.note_change(stamp, None)
    recording.note_no_fix(2, Reason.DARK)
    recording.note_change(4, Reason.UNCERTAIN)
    assert recording.laps[0].reasons() == {2: "dark", 3: "overloaded", 4: "uncertain", 5: "uncertain", 7: "overloaded"}
    assert recording.figures()["reasons"] == {"overloaded": 2, "uncertain": 2, "dark": 1}


def test_a_pose_that_comes_after_its_lap_ended_stays_in_that_lap():
    recording = Recording()
    recording.laps += [Lap(sent={1: 0.0, 2: 1.0}), Lap(sent={1: 2.0})]
    recording.note_fused(2, np.eye(4), 2.5)
    assert [lap.delays for lap in recording.laps] == [{2: 1.5}, {}]


def test_isolation_takes_a_domain_of_its_own_and_no_route_outwards(monkeypatch):
    for name, value in {
        "ROS_DOMAIN_ID": "40",
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET",
        "ROS_STATIC_PEERS": "localhost",
    }.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("ROS_DISTRO", "jazzy")
    monkeypatch.setattr("posefusion_ros.evaluation.replay.processes.DOMAINS", range(40, 46))
    with isolated_environment() as first, isolated_environment() as second:
        assert len({"40", first["ROS_DOMAIN_ID"], second["ROS_DOMAIN_ID"]}) == 3
    assert first["ROS_AUTOMATIC_DISCOVERY_RANGE"] == "LOCALHOST" and "ROS_STATIC_PEERS" not in first
    assert camera_environment(first)["FASTRTPS_DEFAULT_PROFILES_FILE"].endswith("fastdds_localhost.xml")


def test_outputs_are_checked_before_anything_starts(tmp_path):
    pytest.importorskip("rclpy", reason="ROS 2 is not installed")
    (tmp_path / "taken").write_text("mine")
    with pytest.raises(PosefusionError, match="exists"):
        run_replay(Replay(tmp_path, tmp_path, tmp_path / "new", stats=tmp_path / "taken"))
    with pytest.raises(PosefusionError, match="same path"):
        run_replay(Replay(tmp_path, tmp_path, tmp_path / "new", absolute_out=tmp_path / "new"))
    assert [path.name for path in tmp_path.iterdir()] == ["taken"] and (tmp_path / "taken").read_text() == "mine"
