import csv
import resource
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from posefusion_ros.cli.main import main
from posefusion_ros.errors import PosefusionError
from posefusion_ros.evaluation.experiments.conditions import HEADINGS, headings_of
from posefusion_ros.evaluation.experiments.grid import read_grid
from posefusion_ros.evaluation.experiments.plan import Plan
from posefusion_ros.evaluation.experiments.scores import score, spread
from posefusion_ros.files import CONFIG
from posefusion_ros.geometry.pose import BODY_FROM_OPTICAL, from_step
from posefusion_ros.settings.apr_training import DEFAULT_MODEL, PAPER_MODELS
from posefusion_ros.settings.fusion import CELLS, COMPARISON_NETWORKS

GRID = """
simulation: {site_seed: 1, size: 14, width: 320, height: 240, rate: 5}
train:
  survey: {motion: survey, seconds: 24}
test:
  simulated <b>$1$: {drive_seed: 8, seconds: 6}
  recorded: drive
absolute:
  sfm: {model: sfm}
  coarse: {model: sfm, noise_metres: 0.5}
relative:
  shipped: {model: flow-gru}
fusion:
  none: {model: none}
  cells: {model: trnn, head: offset, timesteps: 3, units: [3, 5], steps: 5}
studies:
  matrix: {absolute: sfm, rows: test, columns: [fusion, fusion.units], seeds: [0, 1]}
  headings: {absolute: sfm, fusion: none, rows: condition, columns: heading}
  noise: {absolute: coarse, fusion: none, test: recorded, rows: test, columns: train}
"""


def table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def done(out):
    log = out / "work" / "cpu_seconds.txt"
    return [line.split()[0] for line in log.read_text().splitlines()] if log.exists() else []


@pytest.fixture(scope="module")
def experiment(tmp_path_factory):
    """Killed once its first results are in, and then resumed."""
    folder = tmp_path_factory.mktemp("experiment")
    small = ["--size", "14", "--width", "320", "--height", "240", "--rate", "5", "--seconds", "4", "--drive-seed", "8"]
    assert main(["simulate", *small, "--out", str(folder / "drive")]) == 0
    (folder / "grid.yaml").write_text(GRID)
    command = ["experiment", str(folder / "grid.yaml"), "--out", str(folder / "out"), "--jobs", "2"]
    with subprocess.Popen([sys.executable, "-m", "posefusion_ros", *command]) as killed:
        while len(done(folder / "out")) < 2:
            assert killed.poll() is None
            time.sleep(0.05)
        workers = psutil.Process(killed.pid).children()
        killed.kill()
    assert len(workers) >= 2
    assert all(left.status() == psutil.STATUS_ZOMBIE for left in psutil.wait_procs(workers, 20)[1])
    assert main(command) == 0
    return folder


def test_each_result_is_computed_once_across_cells_and_kills(experiment):
    names = done(experiment / "out")
    assert len(names) == len(set(names))
    kinds = [path.name.split("-")[0] for path in (experiment / "out" / "work").iterdir()]
    # The second map holds half of the survey, so that fusion learns on the other half.
    assert [kinds.count(kind) for kind in ("site", "fixes", "motions", "fuser", "errors")] == [2, 3, 3, 4, 11]


def test_the_report_holds_every_cell_with_its_spread_over_seeds(experiment):
    cells, summary = (table(experiment / "out" / name) for name in ("results.csv", "summary.csv"))
    assert len(cells) == 15
    assert 0.4 < float(cells.pop()["absolute_m"]) < 1
    assert all(0 < float(cell["absolute_m"]) < 0.1 for cell in cells)
    assert {cell["improvement_percent"] for cell in cells if cell["fusion"] == "none"} == {"0"}
    seeds = [cell for cell in cells if (cell["test"], cell["fusion.units"]) == ("recorded", "5")]
    (summed,) = [row for row in summary if (row["test"], row["fusion.units"]) == ("recorded", "5")]
    assert float(summed["median_m_sd"]) == pytest.approx(np.std([float(cell["median_m"]) for cell in seeds], ddof=1), abs=1e-7)
    assert len({cell["parameters"] for cell in cells}) == 3
    assert sum(float(row["frames"] or 0) for row in summary if row["study"] == "headings") == 30 + 20
    page = (experiment / "out" / "report.html").read_text()
    assert page.count("<img") == 3 and "<b>" not in page


def test_a_moved_folder_is_reused_and_a_failed_cell_spares_the_others(experiment, tmp_path, capsys):
    out, grid = shutil.copytree(experiment / "out", tmp_path / "out"), experiment / "more.yaml"
    grid.write_text(GRID.replace("studies:", "  long: {model: gru, head: paper, timesteps: 200, steps: 5}\nstudies:"))
    assert main(["experiment", str(grid), "--out", str(out)]) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert main(["experiment", str(grid), "--out", str(out), "--overwrite", "--jobs", "1"]) == 1
    assert "4 of the 19 cells" in capsys.readouterr().err
    assert done(out) == done(experiment / "out")
    assert all(bool(cell["failure"]) == (cell["fusion"] == "long") for cell in table(out / "results.csv"))


def test_a_full_disk_stops_the_run_and_spares_the_earlier_report(experiment, tmp_path):
    out = shutil.copytree(experiment / "out", tmp_path / "out")
    next((out / "work").glob("errors-*")).unlink()
    before = {path: path.read_bytes() for path in out.glob("*.*")}
    command = [sys.executable, "-m", "posefusion_ros", "experiment", experiment / "grid.yaml", "--out", out]
    full = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (500, 500))
    stopped = subprocess.run(command, capture_output=True, text=True, preexec_fn=full)
    assert stopped.returncode == 1 and ".npz was not written" in stopped.stderr
    assert {path: path.read_bytes() for path in out.glob("*.*")} == before


def test_a_folder_whose_work_was_deleted_is_still_an_experiments(experiment, tmp_path, capsys):
    out = shutil.copytree(experiment / "out", tmp_path / "out", ignore=shutil.ignore_patterns("work"))
    assert main(["experiment", "small", "--out", str(out)]) == 1
    assert "holds another grid's report" in capsys.readouterr().err


def test_a_changed_drive_is_scored_anew(experiment, tmp_path):
    def results(folder):
        return [cell.errors for cell in Plan(read_grid(folder / "grid.yaml"), tmp_path / "work").cells]

    copy = shutil.copytree(experiment, tmp_path / "copy", ignore=shutil.ignore_patterns("out"))
    before, poses = results(copy), copy / "drive" / "groundtruth.txt"
    poses.write_text("".join(poses.read_text().splitlines(keepends=True)[:-3]))
    assert sum(old != new for old, new in zip(before, results(copy), strict=True)) == 8


def test_a_folder_of_other_files_is_left_alone(tmp_path, capsys):
    (tmp_path / "results.csv").write_text("mine")
    assert main(["experiment", "small", "--out", str(tmp_path)]) == 1
    assert "no experiment's folder" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["results.csv"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("steps: 5", "stepz: 5", "fusion: cells: .*stepz.*give steps"),
        ("steps: 5", "steps: five", "a whole number"),
        (", steps: 5", "", "no effect on a model that is not trained"),
        ("model: none", "model: gru", "no gru model is shipped"),
        ("{model: sfm}", "{model: anchored, pretrained: true}", "list some under pretraining"),
        ("rows: test", "rows: fusion.layers", "studies: matrix: rows names fusion.layers"),
        ("fusion: none, rows", "fusion: pgo, rows", "choose among none, cells"),
        ("seeds: [0, 1]", "seeds: [0, -1]", "whole numbers"),
        ("seeds: [0, 1]", f"seeds: {list(range(20_000))}", "over 100000 cells"),
        ("  recorded:", "  =cmd():", "is no name"),
        ("recorded: drive", "recorded: {path: drive, poses: lost.txt}", "does not exist"),
        ("relative:", "relativ:", "relativ means nothing"),
    ],
    ids=range(12),
)
def test_a_mistake_in_the_grid_is_named(old, new, message, tmp_path):
    (tmp_path / "grid.yaml").write_text(GRID.replace(old, new))
    with pytest.raises(PosefusionError, match=message):
        read_grid(tmp_path / "grid.yaml")


@pytest.mark.parametrize("name", ["small", "paper"])
def test_a_shipped_grid_holds_the_twelve_combinations_of_table_3(name):
    cells = Plan(read_grid(CONFIG / f"experiment_{name}.yaml"), Path("work")).cells
    chosen = [cell.labels for cell in cells if cell.study == "Table 3" and cell.labels["fusion"] in ("PGO", "TRNN", "paper head")]
    assert len({(labels["absolute"], labels["relative"], labels["fusion"]) for labels in chosen}) == 12


@pytest.mark.parametrize("name", ["matrix", "paper"])
def test_a_shipped_grid_crosses_all_the_papers_scenarios(name):
    cells = Plan(read_grid(CONFIG / f"experiment_{name}.yaml"), Path("work")).cells
    assert len({(cell.labels["train"], cell.labels["test"]) for cell in cells}) == 8 * 11


def test_the_apr_grid_scores_every_apr_network_on_its_own_poses():
    methods = [method for entry in read_grid(CONFIG / "experiment_apr.yaml").methods["absolute"].values() for method in entry]
    assert {method.making.model for method in methods} == {DEFAULT_MODEL, *PAPER_MODELS}
    assert {method.running.apr_output for method in methods} == {"raw"}


@pytest.mark.parametrize("name", ["findings", "paper"])
def test_a_shipped_grid_holds_every_network(name):
    entries = read_grid(CONFIG / f"experiment_{name}.yaml").methods["fusion"].values()
    assert {method.making.model for entry in entries for method in entry if method.making} >= {*CELLS, *COMPARISON_NETWORKS}


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.floats(0.001, 10), min_size=1, max_size=9), st.floats(0.1, 3), st.integers(0, 20))
def test_improvement_is_judged_on_the_frames_with_an_absolute_pose(metres, factor, coasted):
    absolute = np.array([[*metres, *[np.inf] * coasted]] * 2)
    scored = score(absolute, np.where(np.isfinite(absolute), factor * absolute, 50))
    assert scored.improvement_percent == pytest.approx(100 * (1 - factor), abs=1e-6) and scored.posed == 1


def test_leaving_frames_out_is_no_improvement():
    assert score(np.array([[1.0, 2, 3]] * 2), np.array([[1, np.inf, np.inf]] * 2)).median_m == np.inf
    assert spread([1, np.inf])[0] == np.inf and np.isnan(spread([2, 2])[1])


def test_headings_run_from_x_towards_y():
    poses = np.array([from_step(np.array([0, 0, 0, 0, 0, np.radians(yaw)])) @ BODY_FROM_OPTICAL for yaw in (-20, 80, -100)])
    assert [HEADINGS[index] for index in headings_of(poses)] == ["0°", "90°", "270°"]
