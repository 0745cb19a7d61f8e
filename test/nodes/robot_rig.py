"""A robot that circles in real time and publishes what fusion would: exact poses of an off-centre, tilted, backward camera."""

import os
import threading
import time
from collections import defaultdict
from contextlib import contextmanager
from unittest import mock

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped, TransformStamped
from live_rig import wait_for
from nav_msgs.msg import Odometry
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import QoSProfile
from sensor_msgs.msg import CameraInfo
from tf2_msgs.msg import TFMessage

from posefusion_ros.drives.messages import pose_of, stamp_of
from posefusion_ros.estimates import SECOND, TrackingState
from posefusion_ros.evaluation.replay.processes import NodeProcess, isolated_environment, stop
from posefusion_ros.geometry.pose import BODY_FROM_OPTICAL, from_step, separation
from posefusion_ros.nodes import topics
from posefusion_ros.nodes.conversions import header_message, pose_message, state_message
from posefusion_ros.nodes.diagnostics import steady_timer
from posefusion_ros.nodes.publishing import PosePublisher

TF_INSIDE = ["-r", "/tf:=tf", "-r", "/tf_static:=tf_static"]


def backward_drive(**scenario):
    """In the hall of the `site_path` fixture."""
    from posefusion_ros.simulation.drive import Scenario, SimulatedDrive

    mounting = {"mount_x": -0.3, "mount_y": 0.2, "mount_yaw": 180.0, "mount_pitch": -10.0}
    return SimulatedDrive(Scenario(site_seed=1, layout="hall", size=14.0, **mounting, **scenario))


def on_floor(x, y, yaw):
    return from_step(np.array([x, y, 0, 0, 0, yaw], float))


BASE_FROM_LINK = on_floor(-0.3, 0.2, np.pi) @ from_step(np.array([0, 0, 0.8, 0, 0.2, 0]))
BASE_FROM_CAMERA = BASE_FROM_LINK @ BODY_FROM_OPTICAL


def transforms(stamp, *links):
    message = TFMessage()
    for parent, child, pose in links:
        link, values = TransformStamped(header=header_message(stamp, parent), child_frame_id=child), pose_message(pose)
        link.transform.rotation = values.orientation
        link.transform.translation.x, link.transform.translation.y, link.transform.translation.z = pose[:3, 3].tolist()
        message.transforms.append(link)
    return message


@contextmanager
def private_ros(log_folder):
    with isolated_environment() as environment:
        yield environment | {"ROS_LOG_DIR": str(log_folder)}


@contextmanager
def spinning_node(namespace, environment):
    context = rclpy.Context()
    with mock.patch.dict(os.environ, environment, clear=True):
        rclpy.init(args=[], context=context)
        node = rclpy.create_node("rig", namespace=namespace, context=context, cli_args=["--ros-args", *TF_INSIDE])
    executor, closing = SingleThreadedExecutor(context=context), threading.Event()
    executor.add_node(node)

    def spin():
        while not closing.is_set():
            executor.spin_once(0.05)

    thread = threading.Thread(target=spin, daemon=True)
    thread.start()
    try:
        yield node
    finally:
        closing.set()
        thread.join()
        node.destroy_node()
        rclpy.shutdown(context=context)


class Nav2Listener:
    """Keeps all that it hears, by topic. A transform goes by "tf" and its child's name."""

    def __init__(self, node):
        self.node, self.heard = node, defaultdict(list)
        node.create_subscription(TFMessage, "tf", self._on_tf, QoSProfile(depth=100))
        self.listen(PoseWithCovarianceStamped, "amcl_pose", topics.LATCHED)

    def listen(self, kind, topic, qos=topics.RELIABLE):
        return self.node.create_subscription(kind, topic, lambda message: self.heard[topic].append(message), qos)

    def next(self, topic, count=1):
        """The last of `count` more messages."""
        target = len(self.heard[topic]) + count
        wait_for(lambda: len(self.heard[topic]) >= target)
        return self.heard[topic][target - 1]

    def _on_tf(self, message):
        for link in message.transforms:
            self.heard[f"tf {link.child_frame_id}"].append(link)


class Chassis(Nav2Listener):
    """What a robot's base publishes."""

    def __init__(self, node, base_from_link=BASE_FROM_LINK):
        super().__init__(node)
        self._tf = node.create_publisher(TFMessage, "tf", QoSProfile(depth=100))
        self._odom = node.create_publisher(Odometry, "odom", QoSProfile(depth=100))
        mounting = ("base_link", "camera_link", base_from_link), ("camera_link", "camera_optical", BODY_FROM_OPTICAL)
        node.create_publisher(TFMessage, "tf_static", topics.LATCHED).publish(transforms(0, *mounting))

    def send_tf(self, stamp, parent, child, pose):
        self._tf.publish(transforms(stamp, (parent, child, pose)))

    def send_odometry(self, stamp, odom_from_base, x=None):
        message = Odometry(header=header_message(stamp, "odom"), child_frame_id="base_link")
        message.pose.pose = pose_message(odom_from_base)
        if x is not None:
            message.pose.pose.position.x = x
        self._odom.publish(message)
        self.send_tf(stamp, "odom", "base_link", odom_from_base)


class Robot(Chassis):
    """Tests change its public fields while it drives."""

    def __init__(self, node, folder, environment):
        super().__init__(node)
        self._folder, self._environment = folder, environment
        self.bridge, self.health, self.truth = None, None, {}
        self.map_from_odom, self.time_shift = on_floor(12, -7, 2), 0
        self.sends_poses, self.sends_odometry, self.odometry_x = False, True, None
        self._poses = PosePublisher(node, topics.POSE, topics.POSE_COVARIANCE)
        self._states = node.create_publisher(DiagnosticArray, topics.STATE, topics.LATCHED)
        self._infos = node.create_publisher(CameraInfo, topics.CAMERA_INFO, topics.RELIABLE)
        self.listen(PoseStamped, topics.WHEEL_POSE)
        node.create_subscription(DiagnosticArray, topics.DIAGNOSTICS, self._on_diagnostics, topics.RELIABLE)
        self.set_state(TrackingState.INITIALIZING)
        steady_timer(node, 0.04, self._drive)

    def start_bridge(self, **parameters):
        arguments = ["-r", f"__ns:={self.node.get_namespace()}", *TF_INSIDE]
        self.bridge = NodeProcess("robot_bridge", parameters, self._folder, self._environment, arguments)

    def stop_bridge(self):
        stop([self.bridge] if self.bridge else [])

    def set_state(self, state):
        self._states.publish(state_message(self.now(), state))
        self.sends_poses = state in (TrackingState.TRACKING, TrackingState.COASTING)

    def now(self):
        return time.time_ns() + self.time_shift

    def odom_from_base(self, stamp):
        return on_floor(3, 0, (stamp - self.time_shift) % (40 * SECOND) / (40 * SECOND) * 2 * np.pi) @ on_floor(0, -3, 0)

    def report(self, text, level=None):
        """The bridge's next diagnostic status that says `text`."""
        self.health = None
        return wait_for(lambda: (status := self.health) and text in status.message and level in (None, status.level) and status)

    def assert_localized(self):
        wait_for(lambda: max(separation(pose_of(self.next("tf odom")), self.map_from_odom)) < 0.005)
        message = self.next("amcl_pose")
        assert np.allclose(pose_of(message), self.truth[stamp_of(message)], atol=1e-6)

    def assert_silent(self):
        """Over one period of the diagnostics, which show that the bridge is running."""
        self.report("")
        before = len(self.heard["tf odom"]), len(self.heard["amcl_pose"])
        self.report("")
        assert (len(self.heard["tf odom"]), len(self.heard["amcl_pose"])) == before

    def _drive(self):
        stamp = self.now()
        odom_from_base = self.odom_from_base(stamp)
        self.truth[stamp] = map_from_base = self.map_from_odom @ odom_from_base
        self._infos.publish(CameraInfo(header=header_message(stamp, "camera_optical")))
        if self.sends_poses:
            self._poses.publish(stamp, "map", map_from_base @ BASE_FROM_CAMERA, 1e-4 * np.eye(6))
        if self.sends_odometry:
            # After the pose and at a later stamp, so that the bridge has to wait for it and to interpolate.
            later = stamp + SECOND // 100
            self.send_odometry(later, self.odom_from_base(later), self.odometry_x)

    def _on_diagnostics(self, message):
        for status in message.status:
            if status.name == f"{self.node.get_namespace()}/robot_bridge":
                self.health = status


def call(client, **request):
    wait_for(client.service_is_ready)
    answer = client.call_async(client.srv_type.Request(**request))
    wait_for(answer.done)
    return answer.result()
