import json
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from posefusion_ros.cli.main import main
from posefusion_ros.drives.calibration import write_calibration
from posefusion_ros.drives.opening import open_drive
from posefusion_ros.drives.tables.text import format_stamp
from posefusion_ros.drives.trajectory_file import read_trajectory, write_trajectory
from posefusion_ros.evaluation import plots
from posefusion_ros.evaluation.metrics import figures, measure
from posefusion_ros.evaluation.report import evaluate, write_report
from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import make_pose
from posefusion_ros.geometry.trajectory import Trajectory

STAMPS = 1_700_000_000_000_000_000 + np.arange(200) * 43_478_261
ANGLES = np.linspace(0, 6, len(STAMPS))
TRUTH = make_pose(Rotation.from_rotvec(np.outer(ANGLES, [0, 0, 1])).as_matrix(), np.c_[np.cos(ANGLES), np.sin(ANGLES), ANGLES])


def noisy(seed):
    """Errors from a millimetre to metres, and a tenth of the frames with no pose."""
    random = np.random.default_rng(seed)
    steps = random.normal(size=(len(STAMPS), 6)) * random.lognormal(-4, 2, (len(STAMPS), 1))
    kept = random.random(len(STAMPS)) > 0.1
    return Trajectory(STAMPS[kept], (TRUTH @ make_pose(Rotation.from_rotvec(steps[:, 3:] / 3).as_matrix(), steps[:, :3]))[kept])


@pytest.fixture
def drive(tmp_path):
    """A TUM folder; evaluation reads none of its images."""
    folder = tmp_path / "drive"
    folder.mkdir()
    (folder / "rgb.txt").write_text("".join(f"{format_stamp(stamp)} image.png\n" for stamp in STAMPS))
    write_calibration(folder / "camera.yaml", Camera(64, 48, 50, 50, 32, 24))
    write_trajectory(folder / "groundtruth.txt", Trajectory(STAMPS, TRUTH))
    return folder


@pytest.fixture
def estimate(tmp_path):
    write_trajectory(tmp_path / "poses.txt", noisy(1))
    return tmp_path / "poses.txt"


def judged(drive, estimate):
    return evaluate(open_drive(drive), {"fused": read_trajectory(estimate)}).figures["fused"]


def test_metrics_agree_with_evo(drive, estimate, evo_files, tmp_path):
    from evo.core import metrics, sync

    ours = judged(drive, estimate)
    trajectories = map(evo_files.read_tum_trajectory_file, (drive / "groundtruth.txt", estimate))
    pair = sync.associate_trajectories(*trajectories, max_diff=0.002)
    assert ours["paired"] == pair[0].num_poses
    for name, relation in (("position_m", "translation_part"), ("orientation_deg", "rotation_angle_deg")):
        ape = metrics.APE(metrics.PoseRelation[relation])
        ape.process_data(pair)
        theirs = {**ape.get_all_statistics(), "p95": np.percentile(ape.error, 95), "p99": np.percentile(ape.error, 99)}
        assert ours[name] == pytest.approx({statistic: theirs[statistic] for statistic in ours[name]}, rel=1e-6)


def test_metrics_agree_with_the_benchmarks_scorer(drive, estimate):
    scorer = Path(__file__).parents[3] / "shared/bench/score.py"
    if not scorer.exists():
        pytest.skip("the benchmark's scorer is not beside this checkout")
    theirs = json.loads(subprocess.check_output([sys.executable, scorer, drive, estimate]))
    ours = judged(drive, estimate)
    ours["posed_p99_m"] = ours["position_m"]["p99"]
    assert {name: ours[name] for name in theirs} == pytest.approx(theirs, abs=1e-4)


def test_a_frame_with_no_pose_is_a_miss():
    poses = TRUTH[:3].copy()
    poses[:, 2, 3] += 0.01, 0.1, 2
    found = figures(measure(STAMPS[:10], TRUTH[:10], Trajectory(STAMPS[:3] + np.array([0, 1_900_000, 0]), poses)))
    expected = {"paired": 3, "no_pose": 0.7, "within_5cm_5deg": 0.1, "within_25cm_2deg": 0.2, "wrong": 0.1, "median_m": None}
    assert {name: found[name] for name in expected} == expected
    assert found["position_m"]["median"] == pytest.approx(0.1)
    assert found["longest_gap_s"] == pytest.approx(7 / 23)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 1000), st.integers(0, 150))
def test_dropping_poses_never_raises_the_share_within(seed, count):
    whole = noisy(seed)
    before, after = (
        figures(measure(STAMPS, TRUTH, each)) for each in (whole, Trajectory(whole.stamps[count:], whole.poses[count:]))
    )
    assert after["within_25cm_2deg"] <= before["within_25cm_2deg"] <= before["posed"] - before["wrong"]
    assert after["paired"] == before["paired"] - count


def test_frames_and_poses_that_are_left_out_are_counted(drive, estimate, capsys):
    write_trajectory(drive / "groundtruth.txt", Trajectory(STAMPS[20:], TRUTH[20:]))
    write_trajectory(estimate, Trajectory(np.append(STAMPS[:100], STAMPS[100] + 10**7), TRUTH[:101]))
    assert main(["evaluate", str(estimate), str(drive)]) == 0
    assert capsys.readouterr().out.startswith(
        "Paired 80 of 180 frames with a pose. Frames left out for lack of a reference pose: 20. "
        "Poses left out because no frame has their stamp: 1."
    )


@pytest.mark.parametrize(("shifted", "message"), [("poses.txt", "paired 0 of 200"), ("drive/groundtruth.txt", "one clock")])
def test_clocks_that_differ_give_one_line_and_no_report(drive, estimate, tmp_path, capsys, shifted, message):
    write_trajectory(tmp_path / shifted, Trajectory(STAMPS + 10**12, TRUTH))
    assert main(["evaluate", str(estimate), str(drive), "--out", str(tmp_path / "report")]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "report").exists()


def elements(page):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(page.read_text(encoding="utf-8"))
    return found


def test_the_command_writes_a_self_contained_report_and_keeps_an_earlier_one(drive, estimate, tmp_path, capsys):
    out = tmp_path / "report"
    command = ["evaluate", str(estimate), str(drive), "--out", str(out)]
    assert main([*command, "--absolute", str(drive / "groundtruth.txt")]) == 0
    written = (out / "report.json").read_text()
    assert json.loads(written)["trajectories"]["fused"] == judged(drive, estimate)
    sources = [
        attributes[name] for _, attributes in elements(out / "report.html") for name in ("src", "href") if name in attributes
    ]
    assert [source[:15] for source in sources] == ["data:image/png;"] * 5
    assert main(command) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert (out / "report.json").read_text() == written
    assert main([*command, "--overwrite"]) == 0
    assert list(json.loads((out / "report.json").read_text())["trajectories"]) == ["estimated"]


def test_a_report_with_no_pose_and_odd_names(drive, tmp_path):
    name = r"<script>$\x$"
    drive = open_drive(drive.rename(tmp_path / "<b>"))
    write_report(tmp_path / "none.html", drive, {name: Trajectory.of([]), "<i>": noisy(2)}, np.zeros((0, 3)))
    assert json.loads((tmp_path / "none.json").read_text())["trajectories"][name]["no_pose"] == 1
    assert not {"script", "b", "i"} & {tag for tag, _ in elements(tmp_path / "none.html")}


def test_a_long_drive_is_thinned_without_losing_its_one_spike():
    stamps, truth = np.arange(138_000) * 43_478_261, np.tile(np.eye(4), (138_000, 1, 1))
    poses = truth.copy()
    poses[77_777, 0, 3] = 3
    marks = plots.time_plot({"fused": measure(stamps, truth, Trajectory(stamps, poses))}).axes[0].lines[0].get_ydata()
    assert len(marks) <= plots.MAX_MARKS
    assert marks.max() == 300
