"""localize.launch.py twice, each fed its own looping bag. Arguments: hall, bag_a, bag_b."""

import os
import signal
import sys
import unittest
from contextlib import ExitStack
from pathlib import Path

import launch_testing
import numpy as np
from ament_index_python import get_package_share_path
from launch.actions import ExecuteProcess, GroupAction, IncludeLaunchDescription
from launch.substitutions import LaunchConfiguration
from launch_testing.actions import ReadyToTest
from live_rig import wait_for
from robot_rig import TF_INSIDE, Nav2Listener, spinning_node

from launch import LaunchDescription
from posefusion_ros.drives.messages import pose_of, stamp_of
from posefusion_ros.drives.opening import DriveOptions, open_drive
from posefusion_ros.geometry.pose import separation

ROBOTS = ("a", "b")


def generate_test_description():
    file, actions = get_package_share_path("posefusion_ros") / "launch" / "localize.launch.py", []
    for name in ROBOTS:
        arguments = {"site": LaunchConfiguration("hall"), "namespace": name, "image": "front/image_raw", "device": "cpu"}
        actions.append(GroupAction([IncludeLaunchDescription(str(file), launch_arguments=arguments.items())]))
        remaps = [f"__ns:=/{name}", "image:=front/image_raw", "camera_info:=front/camera_info", "/odom:=odom"]
        values = [['drive:="', LaunchConfiguration(f"bag_{name}"), '"'], "forward:=/tf,/tf_static,/odom", "loop_minutes:=10"]
        options = [*(word for remap in remaps for word in ("-r", remap)), *(word for value in values for word in ("-p", value))]
        command = [sys.executable, "-m", "posefusion_ros.nodes.player", "--ros-args", *TF_INSIDE, *options]
        actions.append(ExecuteProcess(cmd=command, name="player"))
    return LaunchDescription([*actions, ReadyToTest()])


class WhileRunning(unittest.TestCase):
    def test_each_robot_knows_its_own_pose_even_after_a_node_is_killed(self, test_args, proc_info):
        with ExitStack() as stack:
            robots = {name: Nav2Listener(stack.enter_context(spinning_node(f"/{name}", dict(os.environ)))) for name in ROBOTS}
            for robot in robots.values():
                robot.next("tf odom", 40)
            [bridge] = (each for each in proc_info.processes() if {"__ns:=/a", "__node:=robot_bridge"} <= {*each.cmd})
            killed = bridge.process_details["pid"]
            os.kill(killed, signal.SIGKILL)
            wait_for(lambda: bridge.process_details["pid"] != killed)
            robots["a"].next("tf odom", 40)
            shared = {name for name, _ in robots["a"].node.get_topic_names_and_types() if not name.startswith(("/a/", "/b/"))}
            self.assertLessEqual(shared, {"/diagnostics", "/parameter_events", "/rosout"})
        for name, robot in robots.items():
            self.assert_accurate(robot, Path(test_args[f"bag_{name}"]))

    def assert_accurate(self, robot, bag):
        truth = open_drive(bag, DriveOptions(pose_topic="/base_pose", pose_frame="optical")).reference()
        poses = robot.heard["amcl_pose"]
        true_poses, known = truth.at(np.array([stamp_of(message) for message in poses]))
        metres, radians = separation(np.array([pose_of(message) for message in poses]), true_poses)
        self.assertGreater(known.sum(), 10)
        self.assertLess(metres[known].max(), 0.25, "a wrong pose")
        self.assertLess(np.median(metres[known]), 0.05)
        self.assertLess(np.degrees(np.median(radians[known])), 1)


@launch_testing.post_shutdown_test()
class AfterCtrlC(unittest.TestCase):
    def test_every_node_ends_cleanly(self, proc_info, proc_output):
        launch_testing.asserts.assertExitCodes(proc_info)
        self.assertFalse([event.text for event in proc_output if b"Traceback" in event.text])
