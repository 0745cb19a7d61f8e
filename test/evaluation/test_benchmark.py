import json

import numpy as np
import pytest

from posefusion_ros.cli.main import main
from posefusion_ros.estimates import SECOND, Fix
from posefusion_ros.evaluation.benchmark.integrity import coverage, recovery_seconds
from posefusion_ros.evaluation.benchmark.tables import tables
from posefusion_ros.evaluation.metrics import measure
from posefusion_ros.geometry.pose import from_step, make_pose
from posefusion_ros.geometry.trajectory import Trajectory
from posefusion_ros.simulation.drive import Scenario, SimulatedDrive
from posefusion_ros.simulation.recording import write_tum

# It copies the reference poses, 3 cm off, and states fixed times.
PEER = """
import json, sys
import numpy as np
if sys.argv[1] == "localize":
    np.savetxt(sys.argv[4], np.loadtxt(sys.argv[2] + "/groundtruth.txt")[::5] + [0, 0.03, 0, 0, 0, 0, 0, 0], "%.6f")
print(json.dumps({"seconds": 40, "mean_ms": 200}))
"""


def test_coverage_is_95_percent_for_honest_covariances_only():
    route = Trajectory.of((stamp, np.eye(4)) for stamp in range(2000))
    steps = np.random.default_rng(0).normal(0, 0.01, (2000, 6))
    for stated, least, most in ((0.01, 0.93, 0.97), (0.005, 0, 0.55), (0.02, 0.999, 1)):
        fixes = [Fix(stamp, from_step(step), stated**2 * np.eye(6)) for stamp, step in enumerate(steps)]
        assert all(least <= coverage(fixes, route, axes) <= most for axes in (3, 6))
    assert coverage([], route, 6) is None


def test_recovery_counts_from_the_jump_to_the_first_right_pose():
    places = [0] * 5 + [8] * 5 + [20] * 5
    route = Trajectory.of((index * SECOND // 10, make_pose(np.eye(3), [x, 0, 0])) for index, x in enumerate(places))
    # The old pose lingers for a frame and two have none. The last place is never found.
    estimate = Trajectory(route.stamps[[0, 5, 8, 9]], route.poses[[0, 4, 8, 9]])
    assert recovery_seconds(measure(route.stamps, route.poses, estimate), route) == [pytest.approx(0.3), np.inf]


def test_names_stay_text_in_the_tables():
    text = tables({"machine": "m", "sites": {"a|<b>\n*c*": {"map": {"seconds": 1.0}, "drives": {}}}})
    assert text.splitlines()[-1] == r"| a\|\<b\> \*c\* | 1.0 s |"


def test_the_command_measures_a_site_beside_a_peer(tmp_path, mapping_drive, query_drive, capsys):
    (folder := tmp_path / "hall").mkdir()
    (folder / "map").symlink_to(mapping_drive)
    assert main(["benchmark", str(folder), "--out", str(tmp_path / "out")]) == 1
    assert "no drive besides map" in capsys.readouterr().err
    (folder / "query").symlink_to(query_drive)
    write_tum(SimulatedDrive(Scenario(site_seed=99, seconds=0.2)), folder / "elsewhere")
    (tmp_path / "peer.py").write_text(PEER)
    assert main(["benchmark", str(folder), "--out", str(tmp_path / "out"), "--peer", str(tmp_path / "peer.py")]) == 0

    drives = json.loads((tmp_path / "out" / "figures.json").read_text())["sites"]["hall"]["drives"]
    assert drives["elsewhere"]["offline"]["posed"] == 0
    assert drives["query"]["peer"]["median_m"] == pytest.approx(0.03, abs=1e-4)
    assert drives["query"]["offline"]["median_m"] == pytest.approx(drives["query"]["recurrent"]["median_m"], abs=1e-5)
    assert drives["query"]["offline"]["median_m"] < 0.02
    assert set(drives["query"]["stage_ms"]) == {"decoding", "flow", "absolute", "relative", "fusion", "search"}
    assert "| hall/query | " in (tmp_path / "out" / "tables.md").read_text()
