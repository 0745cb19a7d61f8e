"""replay.launch.py, with its own arguments."""

import unittest
from pathlib import Path

import launch_testing
from ament_index_python import get_package_share_path
from launch.actions import IncludeLaunchDescription
from launch_testing.actions import ReadyToTest

from launch import LaunchDescription
from posefusion_ros.drives.opening import open_drive
from posefusion_ros.drives.trajectory_file import read_trajectory
from posefusion_ros.geometry.pose import separation


def generate_test_description():
    file = get_package_share_path("posefusion_ros") / "launch" / "replay.launch.py"
    return LaunchDescription([IncludeLaunchDescription(str(file)), ReadyToTest()])


class WhileRunning(unittest.TestCase):
    def test_the_report_is_announced(self, proc_output):
        proc_output.assertWaitFor("Report: ", timeout=300, stream="stdout")


@launch_testing.post_shutdown_test()
class Afterwards(unittest.TestCase):
    def test_the_recorded_poses_are_right(self, test_args):
        recorded = read_trajectory(Path(test_args["out"]) / "poses.txt")
        truth = open_drive(Path(test_args["bag"])).reference().at(recorded.stamps)[0]
        self.assertGreater(len(recorded), 10)
        self.assertLess(separation(recorded.poses, truth)[0].max(), 0.25)

    def test_the_report_is_written(self, test_args):
        self.assertIn("<html", (Path(test_args["out"]) / "report" / "report.html").read_text(encoding="utf-8"))

    def test_every_node_ends_cleanly(self, proc_info):
        for name in ("absolute_pose", "relative_pose", "fusion", "robot_bridge", "visualizer", "player"):
            launch_testing.asserts.assertExitCodes(proc_info, process=name)
