"""The stress run: what it plans, how it scores, and the command."""

import json
import shlex
import shutil
from dataclasses import asdict, replace

import numpy as np
import pytest

from posefusion_ros.cli.main import build_parser, main
from posefusion_ros.cli.options import read_settings
from posefusion_ros.estimates import Fix
from posefusion_ros.evaluation.benchmark import stress_plan
from posefusion_ros.evaluation.benchmark.stress_plan import LENS_ERRORS, TROUBLES, PlannedDrive, PlannedSite, plan
from posefusion_ros.evaluation.benchmark.stress_report import stress_tables, summarize
from posefusion_ros.evaluation.benchmark.stress_work import finished, map_site, score
from posefusion_ros.geometry.pose import from_step
from posefusion_ros.geometry.trajectory import Trajectory
from posefusion_ros.simulation.scenario import Scenario


def test_the_plan_holds_every_trouble_and_a_small_one_is_the_start_of_a_large_one():
    sites = plan(0, 20, 200_000)
    drives = [drive for site in sites for drive in site.drives]
    assert sum(drive.scenario.frame_count for drive in drives) == 200_000 and len({drive.name for drive in drives}) == len(drives)
    assert {name for drive in drives for name in drive.troubles} == {
        *TROUBLES,
        *LENS_ERRORS,
        "look-alike site",
        "partly surveyed",
    }
    assert plan(0, 2, 1000)[1] == replace(sites[1], drives=sites[1].drives[:2]) and plan(1, 2, 1000) != plan(0, 2, 1000)


def test_figures_count_what_is_wrong_far_and_outside_its_region():
    route = Trajectory.of((stamp * 10**9, np.eye(4)) for stamp in range(5))
    steps = np.array([[0.01, 0, 0, 0, 0, 0], [0.3, 0, 0, 0, 0, 0], [2, 0, 0, 0, 0, 0], [0, 0, 0, 0.2, 0, 0]])
    fixes = [Fix(index * 10**9, from_step(step), 1e-4 * np.eye(6)) for index, step in enumerate(steps)]
    scores = {"fused": score(fixes, route, False), "absolute": score([], route, False)}
    assert scores["fused"]["wrong_frames"] == [2, 3] and score(fixes, route, True)["wrong_frames"] == [0, 1, 2, 3]
    record = {"name": "one", "troubles": ["dots"], "frames": 5, "reasons": {"dark": 1}, "cpu_seconds": 1, **scores}
    summary = summarize([record, record | {"name": "two", "troubles": []}])
    expected = {"posed": 0.8, "wrong": 4, "over_25cm": 4, "median_m": 0.155, "coverage": 0.25}
    assert summary["troubles"]["all"]["fused"] == pytest.approx(expected) and summary["troubles"]["all"]["reasons"] == {"dark": 2}
    assert "| dots | 5 | 80.0% | 2 | 2 | 15.50 cm | 25.0% |" in stress_tables(summary) and len(summary["wrong_drives"]) == 2


def test_a_failure_is_recorded_and_not_taken_for_done(tmp_path):
    survey = Scenario(size=14, seconds=0.1, width=64, height=64)
    record = map_site(survey, tmp_path / "site")
    assert "PosefusionError" in summarize([record])["failed"]["site"] and "Failed" in stress_tables(summarize([record]))
    assert not (tmp_path / "site").exists() and not finished(tmp_path / "site.json", survey)


def test_the_command_reuses_sites_and_drives_and_its_records_replay(site_path, tmp_path, monkeypatch, capsys):
    survey, maps, out = Scenario(size=14.0, motion="survey", seconds=40.0, rate=5.0), tmp_path / "maps", tmp_path / "out"
    shutil.copytree(site_path, maps / "hall")
    (maps / "hall.json").write_text(json.dumps({"name": "hall", "scenario": asdict(survey), "cpu_seconds": 1}))
    scenario = Scenario(size=14.0, drive_seed=8, seconds=2.0, quick=True, blackout_seconds=0.4)
    monkeypatch.setattr(stress_plan, "plan", lambda *_: [PlannedSite("hall", survey, (PlannedDrive("a", scenario, ("dark",)),))])
    command = ["stress", "--maps", str(maps), "--out", str(out)]
    assert main(command) == 0
    record, total = (
        json.loads((out / "drives/a.json").read_bytes()),
        json.loads((out / "figures.json").read_bytes())["troubles"]["all"],
    )
    assert total["frames"] == 46 and total["fused"]["posed"] > 0.5 and total["fused"]["median_m"] < 0.05
    assert sum(total["reasons"].values()) == round(46 * (1 - total["fused"]["posed"])) >= 10
    assert (
        read_settings(build_parser().parse_args(["simulate", "--out", "x", *shlex.split(record["simulate"])]), Scenario)
        == scenario
    )
    assert main(command) == 0 and "2 maps and drives are from an earlier run" in capsys.readouterr().out
    assert main(["stress", "--out", str(maps)]) == 1
