"""Both launch files, as installed. The launch_testing suites in launch_suites/ are given their Site and bags from here."""

import subprocess
import sys
from pathlib import Path

import pytest

# Not `launch` itself: once that is imported, new loggers no longer reach the other tests' caplog.
pytest.importorskip("ros2launch", reason="needs a full ROS 2 install (ros2launch)")

from ament_index_python import get_packages_with_prefixes
from robot_rig import backward_drive, private_ros

from posefusion_ros.simulation.recording import write_bag

pytestmark = pytest.mark.skipif("posefusion_ros" not in get_packages_with_prefixes(), reason="needs a colcon build, sourced")
HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def bags(tmp_path_factory):
    paths = [tmp_path_factory.mktemp("bags") / "a robot's bag" for _ in range(2)]
    for seed, path in enumerate(paths, 3):
        write_bag(backward_drive(drive_seed=seed, seconds=6.0, rate=10.0, motion="steady"), path)
    return paths


def run(folder, *command, **arguments):
    with private_ros(folder) as environment:
        environment["PYTHONPATH"] = f"{HERE}:{environment.get('PYTHONPATH', '')}"
        command = [*command, *(f"{name}:={value}" for name, value in arguments.items())]
        done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=400)
    return done.returncode, done.stdout


def run_suite(name, folder, **arguments):
    status, output = run(folder, sys.executable, "-m", "launch_testing.launch_test", HERE / "launch_suites" / name, **arguments)
    assert status == 0 and "\nOK" in output, output


def test_two_robots_in_two_namespaces(site_path, bags, tmp_path):
    run_suite("two_robots.py", tmp_path, hall=site_path, bag_a=bags[0], bag_b=bags[1])


def test_replay_ends_with_the_report(site_path, bags, tmp_path):
    run_suite("replay.py", tmp_path, site=site_path, bag=bags[0], out=tmp_path / "my results", visualizer="true")


def test_a_bad_argument_gives_one_line_and_starts_nothing(site_path, bags, tmp_path):
    (tmp_path / "poses.txt").write_text("kept")
    for file, arguments, cause in [
        ("localize", {"site": site_path, "params_file": "nothing.yaml"}, "params_file is nothing.yaml, which is not a file"),
        ("replay", {"site": site_path, "bag": bags[0], "out": tmp_path}, "exists; choose another name"),
    ]:
        status, output = run(tmp_path, "ros2", "launch", "posefusion_ros", f"{file}.launch.py", **arguments)
        assert status and output.count(cause) == 1 and "process started" not in output and "Traceback" not in output
    assert (tmp_path / "poses.txt").read_text() == "kept"
