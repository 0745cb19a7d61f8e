"""What one process of a stress run does: map a site, or localize and score a drive. Each leaves a JSON record."""

import json
import time
import traceback
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from posefusion_ros.drives.checks import check_drive
from posefusion_ros.estimates import Fix
from posefusion_ros.evaluation.benchmark.integrity import coverage
from posefusion_ros.evaluation.benchmark.stress_plan import PlannedDrive
from posefusion_ros.evaluation.metrics import WRONG_DEGREES, WRONG_METRES, measure
from posefusion_ros.files import staged
from posefusion_ros.geometry.trajectory import Trajectory
from posefusion_ros.mapping.builder import build_site
from posefusion_ros.pipeline import localize
from posefusion_ros.settings import MapSettings
from posefusion_ros.simulation.drive import Scenario, SimulatedDrive

Record = dict[str, Any]


def map_site(survey: Scenario, site: Path) -> Record:
    def work() -> Record:
        check_drive(drive := SimulatedDrive(survey))
        with staged(site) as draft:
            build_site([drive], MapSettings()).save(draft)
        return {}

    return _recorded(site.with_suffix(".json"), survey, work)


def localize_drive(planned: PlannedDrive, site: Path, out: Path) -> Record:
    def work() -> Record:
        drive = SimulatedDrive(planned.scenario)
        results, route = list(localize(site, drive)), drive.reference()
        reasons = Counter(result.fused.reason.value for result in results if result.fused.reason)
        fixes = {"fused": [result.fused.fix for result in results], "absolute": [result.absolute for result in results]}
        scores = {
            name: score([fix for fix in own if fix], route, bool(planned.scenario.look_alike)) for name, own in fixes.items()
        }
        return {"site": str(site), "troubles": planned.troubles, "frames": len(drive), "reasons": reasons, **scores}

    return _recorded(out, planned.scenario, work)


def score(fixes: Sequence[Fix], route: Trajectory, elsewhere: bool) -> Record:
    """If the drive is `elsewhere` than in the mapped site, every pose is wrong."""
    errors = measure(route.stamps, route.poses, Trajectory.of((fix.stamp, fix.map_from_camera) for fix in fixes))
    wrong = errors.posed & (elsewhere | (errors.metres > WRONG_METRES) | (errors.degrees > WRONG_DEGREES))
    return {
        "wrong_frames": np.flatnonzero(wrong).tolist(),
        "in_region": round((coverage(fixes, route, 6) or 0) * sum(fix.covariance is not None for fix in fixes)),
        "metres": errors.metres[errors.posed].round(5).tolist(),
    }


def finished(path: Path, scenario: Scenario) -> Record | None:
    """The record that an earlier run left for this scenario, unless that failed."""
    record: Record = json.loads(path.read_bytes()) if path.exists() else {"error": "not run"}
    return record if "error" not in record and Scenario(**record["scenario"]) == scenario else None


def _recorded(path: Path, scenario: Scenario, work: Callable[[], Record]) -> Record:
    defaults, began = asdict(Scenario()), time.process_time()
    changed = {name: value for name, value in asdict(scenario).items() if value != defaults[name]}
    options = (f"--{name.replace('_', '-')}" + ("" if value is True else f" {value}") for name, value in changed.items())
    record: Record = {"name": path.stem, "scenario": changed, "simulate": " ".join(options)}
    try:
        record |= work()
    except Exception:  # A crash is a finding, and no reason to lose the rest of a long run.
        record["error"] = traceback.format_exc()
    record["cpu_seconds"] = round(time.process_time() - began, 2)
    with staged(path, overwrite=True) as draft:
        draft.write_text(json.dumps(record) + "\n", encoding="utf-8")
    return record
