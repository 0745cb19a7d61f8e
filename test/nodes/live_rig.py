"""A camera, wheels and a listener in the test's process, and the nodes in processes of their own.

Frames go out in lock step, each once the last was answered, so that a loaded machine changes nothing but the time taken.
"""

import os
import signal
import threading
import time
from collections import defaultdict
from unittest import mock

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import QoSProfile
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Empty, Header

from posefusion_ros.drives.messages import pose_of, stamp_of
from posefusion_ros.estimates import SECOND
from posefusion_ros.evaluation.replay.processes import NodeProcess, camera_environment, stop
from posefusion_ros.geometry.pose import separation
from posefusion_ros.nodes import topics
from posefusion_ros.nodes.conversions import (
    camera_info_message,
    header_message,
    image_message,
    reason_of,
    stamped_pose_message,
    state_of,
)

NAMESPACE = "/robot"
NODES = ("absolute_pose", "relative_pose", "fusion")
PATIENCE = 60.0
PARAMETERS = {"deadline": 0.3, "camera_timeout": 1.0}
"""Long enough that a busy machine does not pass for a missing input."""
HEARD = {
    topics.ABSOLUTE_POSE: PoseStamped,
    topics.RELATIVE_POSE: PoseStamped,
    topics.POSE: PoseStamped,
    topics.ABSOLUTE_COVARIANCE: PoseWithCovarianceStamped,
    topics.RELATIVE_COVARIANCE: PoseWithCovarianceStamped,
    topics.POSE_COVARIANCE: PoseWithCovarianceStamped,
    topics.NO_FIX: Header,
}


def holds_within(condition, seconds):
    end = time.monotonic() + seconds
    while not (result := condition()) and time.monotonic() < end:
        time.sleep(0.004)
    return result


def wait_for(condition):
    result = holds_within(condition, PATIENCE)
    assert result, "waited in vain"
    return result


class Rig:
    def __init__(self, site, drive, folder, environment):
        self.site, self.camera, self._folder, self._environment = site, drive.camera, folder, environment
        self.saved_calibration = folder / "saved.yaml"
        frames = list(drive.frames())
        self.images = [frame.image for frame in frames]
        self.true_poses = drive.reference().at(drive.stamps())[0]
        self.period = frames[1].stamp - frames[0].stamp
        self.stamp, self.index, self.truth = 1000 * SECOND, -1, {}
        self.heard, self.states, self.health = defaultdict(dict), [], {}
        self.published_stamps, self.processes, self.reason = [], {}, None

        self._context = rclpy.Context()
        with mock.patch.dict(os.environ, camera_environment(environment) | {"ROS_LOG_DIR": str(folder)}, clear=True):
            rclpy.init(args=[], context=self._context)
            self.node = rclpy.create_node("rig", namespace=NAMESPACE, context=self._context)
        for topic, kind in HEARD.items():
            self.listen(topic, kind)
        self.node.create_subscription(DiagnosticArray, topics.STATE, self._on_state, topics.LATCHED)
        self.node.create_subscription(DiagnosticArray, topics.DIAGNOSTICS, self._on_diagnostics, topics.RELIABLE)
        self.wheels = self.node.create_publisher(PoseStamped, topics.WHEEL_POSE, topics.RELIABLE)
        self.hints = self.node.create_publisher(PoseStamped, topics.POSE_HINT, topics.RELIABLE)
        self.relocalize = self.node.create_publisher(Empty, topics.RELOCALIZE, topics.RELIABLE)
        self.image_publisher = self.info_publisher = None
        self.plug_camera()
        self.plug_info(topics.LATCHED)
        self.info_publisher.publish(camera_info_message(self.camera))
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._spin, daemon=True)
        self._thread.start()

    def close(self):
        stop(list(self.processes.values()))
        self._closing.set()
        self._thread.join()
        self.node.destroy_node()
        rclpy.shutdown(context=self._context)

    def start(self, *names, **parameters):
        for name in names:
            values = {"site": str(self.site), "calibration_out": str(self.saved_calibration), **PARAMETERS, **parameters}
            self.processes[name] = NodeProcess(name, values, self._folder, self._environment, ["-r", f"__ns:={NAMESPACE}"])

    def end(self, name, signal_number=signal.SIGINT):
        node = self.processes.pop(name)
        node.process.send_signal(signal_number)
        node.process.wait(PATIENCE)
        return node

    def plug_camera(self, qos=None, kind=Image, topic=topics.IMAGE):
        if self.image_publisher:
            self.node.destroy_publisher(self.image_publisher)
        self.image_publisher = kind and self.node.create_publisher(kind, topic, qos or QoSProfile(depth=1))

    def plug_info(self, qos):
        if self.info_publisher:
            self.node.destroy_publisher(self.info_publisher)
        self.info_publisher = qos and self.node.create_publisher(CameraInfo, topics.CAMERA_INFO, qos)

    def listen(self, topic, kind):
        def on_message(message):
            stamp = stamp_of(message if hasattr(message, "header") else PoseStamped(header=message))
            if topic == topics.POSE:
                self.published_stamps.append(stamp)
            self.heard[topic][stamp] = message

        return self.node.create_subscription(kind, topic, on_message, QoSProfile(depth=100))

    def step(self):
        """Move on by one frame without sending it. At its end the drive is driven backwards."""
        self.stamp += self.period
        self.index += 1
        self.truth[self.stamp] = self.true_poses[self._place()]
        return self.stamp

    def cut_to(self, index):
        self.stamp, self.index = max(self.stamp, *self.truth, 0) + 5 * SECOND, index - 1

    def image(self, encode=image_message, stamp=None):
        return encode(header_message(self.stamp if stamp is None else stamp, "camera_optical"), self.images[self._place()])

    def play(self, count, encode=image_message):
        """Send frames that must be taken in, and return their stamps."""
        stamps = []
        for _ in range(count):
            stamps.append(self.step())
            self.image_publisher.publish(self.image(encode))
            wait_for(self._is_answered)
            holds_within(lambda: self.stamp in self.heard[topics.POSE], 1.0 if self._pose_is_due() else 0.02)
        return stamps

    def offer(self, message):
        """Send a frame that may well be refused."""
        self.image_publisher.publish(message)
        time.sleep(0.05)

    def settle(self, encode=image_message):
        """Offer frames until all three nodes answer one. This is the recovery that every fault must end in."""

        def tracked():
            self.step()
            self.offer(self.image(encode))
            holds_within(self._is_answered, 0.5)
            everyone = (topics.ABSOLUTE_POSE, topics.RELATIVE_POSE, topics.POSE)
            return holds_within(lambda: all(self.stamp in self.heard[topic] for topic in everyone), 0.1)

        wait_for(tracked)
        wait_for(lambda: tracked() and self.state == "tracking")

    def turn_wheels(self, scale=1.0):
        pose = self.truth[self.stamp].copy()
        pose[:3, 3] *= scale
        self.wheels.publish(stamped_pose_message(self.stamp, f"odom {self.stamp - self.index * self.period}", pose))

    def errors(self, stamps, topic=topics.POSE):
        """Metres and degrees, for those of the stamps that have a pose."""
        heard = self.heard[topic]
        pairs = [(pose_of(heard[stamp]), self.truth[stamp]) for stamp in stamps if stamp in heard]
        metres, radians = separation(*np.array(pairs).reshape(-1, 2, 4, 4).swapaxes(0, 1))
        return metres, np.degrees(radians)

    def assert_tracks(self, stamps, share=0.9):
        metres, degrees = self.errors(stamps)
        assert len(metres) >= share * len(stamps)
        assert metres.max() < 0.1 and degrees.max() < 2

    def assert_recovers(self):
        self.settle()
        self.assert_tracks(self.play(10))

    def report(self, name, text="", level=None, meanwhile=lambda: None):
        """The node's next diagnostic status that says `text`."""
        self.health.pop(name, None)

        def said():
            meanwhile()
            status = self.health.get(name)
            return status and text in status.message and level in (None, status.level) and status

        return wait_for(said)

    @property
    def state(self):
        return self.states[-1] if self.states else None

    def _place(self):
        last = len(self.images) - 1
        return last - abs(self.index % (2 * last) - last)

    def _is_answered(self):
        absolute = self.stamp in self.heard[topics.ABSOLUTE_POSE] or self.stamp in self.heard[topics.NO_FIX]
        relative = self.stamp in self.heard[topics.RELATIVE_POSE]
        return (absolute or "absolute_pose" not in self.processes) and (relative or "relative_pose" not in self.processes)

    def _pose_is_due(self):
        return "fusion" in self.processes and (self.stamp in self.heard[topics.ABSOLUTE_POSE] or self.state == "coasting")

    def _on_state(self, message):
        self.reason = reason_of(message)
        self.states.append(state_of(message).value)

    def _on_diagnostics(self, message):
        for status in message.status:
            self.health[status.name.removeprefix(f"{NAMESPACE}/")] = status

    def _spin(self):
        while not self._closing.is_set():
            self._executor.spin_once(timeout_sec=0.2)


def figures(status):
    return {entry.key: entry.value for entry in status.values}
