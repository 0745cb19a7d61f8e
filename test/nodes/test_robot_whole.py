"""All five nodes on a simulated robot whose camera is off-centre, tilted and facing backwards."""

import signal

import numpy as np
import pytest
import yaml

pytest.importorskip("tf2_ros", reason="needs a full ROS 2 install (tf2_ros)")

from geometry_msgs.msg import PolygonStamped, PoseStamped, PoseWithCovarianceStamped
from live_rig import NAMESPACE, NODES, Rig, holds_within, wait_for
from nav_msgs.msg import Path
from rclpy.qos import DurabilityPolicy, QoSCompatibility, QoSProfile, ReliabilityPolicy, qos_check_compatible
from robot_rig import TF_INSIDE, Chassis, backward_drive, private_ros
from sensor_msgs.msg import Image, PointCloud2
from sensor_msgs_py.point_cloud2 import read_points

from posefusion_ros.drives.messages import pose_of, stamp_of
from posefusion_ros.evaluation.replay.processes import NodeProcess
from posefusion_ros.files import CONFIG
from posefusion_ros.geometry.pose import separation
from posefusion_ros.mapping.site import load_site
from posefusion_ros.nodes import topics
from posefusion_ros.nodes.conversions import pixels_of, stamped_pose_message
from posefusion_ros.nodes.diagnostics import ERROR
from posefusion_ros.robot.drawing import INLIER_COLOUR

BLACKOUT_START, BLACKOUT_SECONDS, PATH_LENGTH = 8.0, 5.0, 20
RVIZ = yaml.safe_load((CONFIG / "posefusion.rviz").read_text(encoding="utf-8"))["Visualization Manager"]
DISPLAY_TYPES = {"PointCloud2": PointCloud2, "Path": Path, "PoseWithCovariance": PoseWithCovarianceStamped, "Image": Image}


class WholeRobot(Rig):
    def __init__(self, site, folder, environment):
        wheels = {"wheel_scale_error": 0.02, "wheel_heading_drift": 1.0}
        blackout = {"blackout_start": BLACKOUT_START, "blackout_seconds": BLACKOUT_SECONDS}
        self.drive = drive = backward_drive(drive_seed=3, seconds=15.0, motion="steady", speed=1.0, **wheels, **blackout)
        super().__init__(site, drive, folder, environment)
        self.chassis = Chassis(self.node, drive.vehicle.base_from_link)
        self.odometry, self.bases = drive.wheel_odometry().at(drive.stamps())[0], drive.base_reference().poses
        self.references = self.node.create_publisher(PoseStamped, "reference_pose", 10)
        self.listen(topics.WHEEL_POSE, PoseStamped)
        self.start(*NODES)
        # In lock step on a loaded machine, any time may pass between two frames.
        for name, parameters in (("robot_bridge", {"pose_timeout": 5.0}), ("visualizer", {"path_length": PATH_LENGTH})):
            arguments = ["-r", f"__ns:={NAMESPACE}", *TF_INSIDE]
            self.processes[name] = NodeProcess(name, {"site": str(site), **parameters}, folder, environment, arguments)

    def step(self):
        stamp = super().step()
        self.chassis.send_odometry(stamp, self.odometry[self._place()])
        self.references.publish(stamped_pose_message(stamp, "map", self.truth[stamp]))
        holds_within(lambda: stamp in self.heard[topics.WHEEL_POSE], 0.2)
        return stamp

    def restart(self):
        """Tracking, at the drive's first frames."""
        for _ in range(2):
            self.cut_to(0)
            self.settle()
            wait_for(lambda: self.play(1)[0] in self.heard[topics.WHEEL_POSE])

    def tf_error(self):
        """Metres between the truth and what TF gives, after the next correction."""
        last = self.chassis.heard["tf odom"][-1]
        holds_within(lambda: self.chassis.heard["tf odom"][-1] is not last, 0.2)
        map_from_odom = pose_of(self.chassis.heard["tf odom"][-1])
        return float(separation(map_from_odom @ self.odometry[self._place()], self.bases[self._place()])[0])


@pytest.fixture(scope="module")
def robot(site_path, tmp_path_factory):
    folder = tmp_path_factory.mktemp("robot")
    with private_ros(folder) as environment:
        robot = WholeRobot(site_path, folder, environment)
        try:
            yield robot
            for node in robot.processes.values():
                assert node.process.poll() is None, node.log.read_text()
        finally:
            robot.close()


def test_wheels_carry_the_robot_through_five_seconds_of_darkness(robot):
    rate = robot.drive.scenario.rate
    robot.restart()
    robot.play(int(BLACKOUT_START * rate) - robot.index - 1)
    assert robot.tf_error() < 0.05

    dark = []
    while robot.index < (BLACKOUT_START + BLACKOUT_SECONDS) * rate - 1:
        dark += robot.play(1)
    assert robot.state == "coasting"
    assert separation(robot.bases[robot.index], robot.bases[robot.index - len(dark)])[0] > 1
    error = robot.tf_error()
    print(f"After the blackout TF is {error:.3f} m off")
    assert error < 0.25
    poses = {stamp_of(message): message for message in robot.chassis.heard["amcl_pose"] if stamp_of(message) in dark}
    assert len(poses) > 0.8 * len(dark)
    assert poses[max(poses)].pose.covariance[0] > poses[min(poses)].pose.covariance[0]

    robot.play(int(1.5 * rate))
    assert robot.state == "tracking" and robot.tf_error() < 0.05


def test_the_transform_stops_when_fusion_is_killed_and_returns_with_it(robot):
    robot.restart()
    robot.end("fusion", signal.SIGKILL)
    robot.report("robot_bridge", "no pose from fusion", ERROR)
    sent = len(robot.chassis.heard["tf odom"])
    robot.report("robot_bridge", "no pose from fusion", ERROR, meanwhile=lambda: robot.play(1))
    assert len(robot.chassis.heard["tf odom"]) == sent
    robot.start("fusion")
    robot.restart()
    robot.play(10)
    assert len(robot.chassis.heard["tf odom"]) > sent and robot.tf_error() < 0.05


def qos_of(topic):
    reliability, durability = (topic[f"{name} Policy"].upper().replace(" ", "_") for name in ("Reliability", "Durability"))
    return QoSProfile(depth=topic["Depth"], reliability=ReliabilityPolicy[reliability], durability=DurabilityPolicy[durability])


def visualizer_inputs(robot):
    return {name for name, _ in robot.node.get_subscriber_names_and_types_by_node("visualizer", NAMESPACE)}


def test_every_rviz_display_gets_its_data_and_only_then_does_the_visualizer_work(robot, site_path):
    robot.restart()
    wait_for(lambda: robot.node.count_publishers(f"{NAMESPACE}/visualizer/image"))
    assert not visualizer_inputs(robot)
    heard, subscriptions = robot.chassis.heard, []
    for display in (display for display in RVIZ["Displays"] if "Topic" in display):
        kind, topic = DISPLAY_TYPES[display["Class"].removeprefix("rviz_default_plugins/")], display["Topic"]
        publisher, *_ = robot.node.get_publishers_info_by_topic(f"{NAMESPACE}/{topic['Value']}")
        assert publisher.topic_type.endswith(f"/{kind.__name__}")
        assert qos_check_compatible(publisher.qos_profile, qos_of(topic))[0] != QoSCompatibility.ERROR
        subscriptions.append(robot.chassis.listen(kind, topic["Value"], qos_of(topic)))
    assert len(subscriptions) == 7
    [click] = (tool["Topic"] for tool in RVIZ["Tools"] if tool["Class"].endswith("/SetInitialPose"))
    wait_for(robot.node.create_publisher(PoseWithCovarianceStamped, click["Value"], qos_of(click)).get_subscription_count)

    robot.listen(topics.INLIER_PIXELS, PolygonStamped)
    wait_for(lambda: len(visualizer_inputs(robot)) == 7)
    robot.restart()
    robot.play(3 * PATH_LENGTH)
    for name in ("reference", "absolute", "fused", "dead_reckoned"):
        path = robot.chassis.next(f"visualizer/{name}_path", 2)
        assert path.header.frame_id == RVIZ["Global Options"]["Fixed Frame"] and len(path.poses) == PATH_LENGTH
        drawn, true = np.array([(pose_of(mark), robot.truth[stamp_of(mark)]) for mark in path.poses]).swapaxes(0, 1)
        # Dead reckoning drifts, but it is in metres and began on the robot, less than 3 m back.
        assert separation(drawn, true)[0].max() < (2 if name == "dead_reckoned" else 0.1)
        assert separation(drawn[0], drawn[-1])[0] == pytest.approx(separation(true[0], true[-1])[0], rel=0.5)

    cloud = read_points(wait_for(lambda: heard["visualizer/map_cloud"])[0])
    assert np.allclose(np.column_stack([cloud[axis] for axis in "xyz"]), load_site(site_path).points, atol=1e-4)
    assert heard[topics.POSE_COVARIANCE][-1].pose.covariance.any()

    image = wait_for(lambda: robot.play(1) and heard["visualizer/image"] and heard["visualizer/image"][-1])
    picture = np.frombuffer(image.data, np.uint8).reshape(image.height, image.width, 3)
    assert image.encoding == "bgr8" and (picture == INLIER_COLOUR).all(axis=2).any()
    u, v = np.rint(pixels_of(robot.heard[topics.INLIER_PIXELS][stamp_of(image)])).astype(int).T
    assert (picture[v, u - 3] == INLIER_COLOUR).all()

    for subscription in subscriptions:
        robot.node.destroy_subscription(subscription)
    wait_for(lambda: not visualizer_inputs(robot))
