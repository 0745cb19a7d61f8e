"""The bridge as a process of its own, between exact poses and real tf2."""

import signal
import subprocess

import numpy as np
import pytest

pytest.importorskip("tf2_ros", reason="needs a full ROS 2 install (tf2_ros)")

from ament_index_python import PackageNotFoundError, get_package_prefix
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from live_rig import PATIENCE, figures, holds_within, wait_for
from rclpy.time import Time
from robot_rig import BASE_FROM_CAMERA, Robot, call, on_floor, private_ros, spinning_node
from std_msgs.msg import Empty
from std_srvs import srv
from tf2_ros import Buffer, TransformListener

from posefusion_ros.drives.messages import pose_of, stamp_of
from posefusion_ros.estimates import SECOND, TrackingState
from posefusion_ros.geometry.pose import separation
from posefusion_ros.nodes import topics
from posefusion_ros.nodes.conversions import covariance_message, stamped_pose_message
from posefusion_ros.nodes.diagnostics import ERROR, OK, WARN


@pytest.fixture
def environment(tmp_path):
    with private_ros(tmp_path) as environment:
        yield environment


@pytest.fixture
def robot(environment, tmp_path):
    with spinning_node("/robot", environment) as node:
        robot = Robot(node, tmp_path, environment)
        try:
            yield robot
            assert robot.bridge.process.poll() is None, robot.bridge.log.read_text()
        finally:
            robot.stop_bridge()
    assert "Traceback" not in robot.bridge.log.read_text()


@pytest.fixture
def tracking(robot):
    robot.start_bridge()
    robot.set_state(TrackingState.TRACKING)
    robot.assert_localized()
    return robot


def test_nothing_goes_out_before_the_first_fix_and_then_tf_gives_the_robots_pose(robot):
    robot.start_bridge()
    robot.report("initializing", WARN)
    robot.next(topics.WHEEL_POSE)
    assert not robot.heard["tf odom"] and not robot.heard["amcl_pose"]

    buffer = Buffer()
    robot.listener = TransformListener(buffer, robot.node)
    robot.set_state(TrackingState.TRACKING)
    robot.assert_localized()
    wait_for(lambda: buffer.can_transform("map", "base_link", Time()))
    found = buffer.lookup_transform("map", "base_link", Time())
    assert max(separation(pose_of(found), robot.map_from_odom @ robot.odom_from_base(stamp_of(found)))) < 0.005

    wait_for(lambda: stamp_of(robot.next("tf odom")) > robot.now() + SECOND // 5)
    assert stamp_of(robot.next("tf odom")) <= robot.now() + 0.3 * SECOND
    assert (np.diff([stamp_of(link) for link in robot.heard["tf odom"]]) > 0).all()
    message = robot.next("amcl_pose")
    assert message.header.frame_id == "map"
    assert np.flatnonzero(message.pose.covariance.reshape(6, 6).diagonal()).tolist() == [0, 1, 5]
    wheels = robot.next(topics.WHEEL_POSE)
    assert np.allclose(pose_of(wheels), robot.odom_from_base(stamp_of(wheels)) @ BASE_FROM_CAMERA)
    assert float(figures(robot.report("tracking", OK))["odom_hz"]) > 0


def test_once_lost_it_stops_and_takes_back_the_latched_pose(tracking):
    robot = tracking
    robot.set_state(TrackingState.COASTING)
    robot.report("coasting", WARN)
    robot.assert_localized()
    robot.set_state(TrackingState.LOST)
    robot.sends_poses = True  # As if some were still on their way.
    robot.report("lost", ERROR)
    latecomer = []
    robot.node.create_subscription(PoseWithCovarianceStamped, "amcl_pose", latecomer.append, topics.LATCHED)
    robot.assert_silent()
    assert not latecomer

    robot.map_from_odom, first = on_floor(-20, 3, -1), len(robot.heard["tf odom"])
    robot.set_state(TrackingState.TRACKING)
    robot.assert_localized()
    wait_for(lambda: latecomer)
    assert all(separation(pose_of(link), robot.map_from_odom)[0] < 0.05 for link in robot.heard["tf odom"][first + 2 :])


def test_the_transform_is_resent_between_poses_and_stops_when_fusion_dies(robot):
    robot.start_bridge(pose_timeout=2.0)
    robot.set_state(TrackingState.TRACKING)
    robot.assert_localized()
    robot.sends_poses = False
    robot.report("no pose from fusion: /robot/pose/covariance", ERROR)
    robot.assert_silent()
    lead = (stamp_of(robot.heard["tf odom"][-1]) - stamp_of(robot.heard["amcl_pose"][-1])) / SECOND
    assert 0.5 < lead <= 2.3
    robot.sends_poses = True
    robot.assert_localized()


def test_nan_odometry_is_dropped_and_a_jump_starts_an_epoch(tracking):
    robot = tracking
    before = robot.next(topics.WHEEL_POSE)
    robot.odometry_x = float("nan")
    robot.report("/robot/odom: the pose is not finite", WARN)
    robot.assert_localized()
    robot.odometry_x = 50.0
    wait_for(lambda: robot.next(topics.WHEEL_POSE).pose.position.x > 40)
    assert robot.heard[topics.WHEEL_POSE][-1].header.frame_id != before.header.frame_id
    assert np.isfinite([pose_of(message) for message in robot.heard[topics.WHEEL_POSE]]).all()
    robot.odometry_x = None
    robot.report("tracking", OK)


def test_a_looping_bag(tracking):
    robot = tracking
    for lap in range(2):
        epoch = robot.next(topics.WHEEL_POSE).header.frame_id
        first, robot.sends_poses = len(robot.heard["tf odom"]), False
        robot.time_shift -= (600, 5)[lap] * SECOND
        robot.map_from_odom, robot.sends_poses = on_floor(lap, 5, 0), True
        robot.assert_localized()
        in_this_lap = [link for link in robot.heard["tf odom"][first:] if stamp_of(link) < robot.now() + SECOND]
        assert all(separation(pose_of(link), robot.map_from_odom)[0] < 0.05 for link in in_this_lap)
        assert stamp_of(robot.next("tf odom")) < robot.now() + SECOND
        assert robot.next(topics.WHEEL_POSE).header.frame_id != epoch


def test_killed_and_respawned_and_then_ctrl_c(tracking):
    robot = tracking
    epoch = robot.next(topics.WHEEL_POSE).header.frame_id
    robot.bridge.process.kill()
    robot.bridge.process.wait()
    robot.map_from_odom = on_floor(1, 1, 1)
    robot.start_bridge()
    robot.assert_localized()
    assert robot.next(topics.WHEEL_POSE).header.frame_id != epoch
    robot.bridge.process.send_signal(signal.SIGINT)
    assert robot.bridge.process.wait(PATIENCE) == 0
    assert "Traceback" not in robot.bridge.log.read_text()
    robot.start_bridge()


def test_amcls_commands_reach_the_estimators(tracking):
    robot = tracking
    robot.listen(PoseStamped, topics.POSE_HINT)
    robot.listen(Empty, topics.RELOCALIZE)
    clicks = robot.node.create_publisher(PoseWithCovarianceStamped, "initialpose", topics.RELIABLE)

    def click(frame, pose):
        clicks.publish(covariance_message(stamped_pose_message(0, frame, pose), pose, np.eye(6)))
        return holds_within(lambda: robot.heard[topics.POSE_HINT], 0.2)

    wait_for(lambda: click("odom", np.eye(4)) or "/robot/initialpose is ignored" in robot.bridge.log.read_text())
    [hint, *_] = wait_for(lambda: click("map", on_floor(4, 5, 1)))
    assert hint.header.frame_id == "map" and np.allclose(pose_of(hint), on_floor(4, 5, 1) @ BASE_FROM_CAMERA)
    client = robot.node.create_client(srv.Empty, "reinitialize_global_localization")
    wait_for(lambda: call(client) and robot.heard[topics.RELOCALIZE])


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"camera_frame_id": "camera_link"}, "set camera_frame_id to the optical frame"),
        ({"camera_frame_id": "lens"}, "/robot/tf_static has no transform from base_link to lens"),
        ({"odom_frame_id": "wheels"}, "there is no transform from wheels to base_link on /robot/tf"),
    ],
)
def test_a_wrong_frame_is_named_in_the_log_and_gives_no_transform(robot, parameters, cause):
    robot.start_bridge(**parameters)
    robot.set_state(TrackingState.TRACKING)
    robot.report(cause, ERROR)
    assert cause in robot.bridge.log.read_text()
    assert not robot.heard["tf odom"] and not robot.heard["tf wheels"]


def test_it_stops_while_the_odometry_does(tracking):
    robot = tracking
    robot.sends_odometry = False
    robot.report("does not reach the images' stamps", ERROR)
    last = robot.heard["tf odom"][-1]
    robot.report("does not reach the images' stamps", ERROR)
    assert robot.heard["tf odom"][-1] is last
    robot.sends_odometry = True
    robot.assert_localized()


def test_an_amcl_left_running_is_reported(tracking):
    robot = tracking
    robot.node.create_timer(0.1, lambda: robot.send_tf(robot.now() + SECOND, "map", "odom", np.eye(4)))
    robot.report("another node also publishes map to odom", ERROR)


def test_a_rig_without_odometry_gets_a_continuous_one(robot):
    robot.sends_odometry = False
    robot.start_bridge(publish_odom=True)
    robot.set_state(TrackingState.TRACKING)
    robot.next("tf base_link", 10)
    robot.map_from_odom = on_floor(-30, 30, 0)
    robot.next("tf base_link", 20)

    def error():
        link = robot.next("tf base_link")
        return max(separation(pose_of(robot.next("tf odom")) @ pose_of(link), robot.truth[stamp_of(link)]))

    wait_for(lambda: error() < 0.005)
    links = robot.heard["tf base_link"][:]
    poses, seconds = np.array([pose_of(link) for link in links]), np.diff([stamp_of(link) for link in links]) / SECOND
    speeds = separation(poses[1:], poses[:-1])[0] / seconds
    assert speeds.max() < 0.5 and np.median(speeds) == pytest.approx(3 * 2 * np.pi / 40, rel=0.01)


def test_with_tf_broadcast_off_only_amcl_pose_goes_out(robot):
    robot.start_bridge(tf_broadcast=False)
    robot.set_state(TrackingState.TRACKING)
    robot.next("amcl_pose", 5)
    robot.report("tracking", OK)
    assert not robot.heard["tf odom"]


def test_lifecycle_transitions_start_and_stop_it(robot):
    client = robot.node.create_client(ChangeState, "robot_bridge/change_state")

    def change(transition):
        return call(client, transition=Transition(id=transition)).success

    robot.start_bridge(autostart=False)
    robot.set_state(TrackingState.TRACKING)
    robot.report("inactive", WARN)
    assert not change(Transition.TRANSITION_ACTIVATE)
    assert change(Transition.TRANSITION_CONFIGURE)
    assert not robot.heard["amcl_pose"]
    assert change(Transition.TRANSITION_ACTIVATE)
    robot.assert_localized()
    assert change(Transition.TRANSITION_DEACTIVATE)
    robot.assert_silent()


def test_nav2s_lifecycle_manager_takes_it_over_and_notices_its_death(tracking, environment, tmp_path):
    try:
        program = f"{get_package_prefix('nav2_lifecycle_manager')}/lib/nav2_lifecycle_manager/lifecycle_manager"
    except PackageNotFoundError:
        pytest.skip("needs nav2_lifecycle_manager")
    from nav2_msgs.srv import ManageLifecycleNodes

    robot, log = tracking, tmp_path / "manager.log"
    client = robot.node.create_client(ManageLifecycleNodes, "lifecycle_manager/manage_nodes")
    options = ["-r", "__ns:=/robot", "-p", "autostart:=true", "-p", "node_names:=[robot_bridge]"]
    with log.open("w") as output, subprocess.Popen([program, "--ros-args", *options], env=environment, stderr=output) as manager:
        try:
            wait_for(lambda: "Managed nodes are active" in log.read_text())
            robot.assert_localized()
            # The manager drops a request that comes before it has discovered the client.
            pause = ManageLifecycleNodes.Request(command=ManageLifecycleNodes.Request.PAUSE)
            wait_for(lambda: holds_within(client.call_async(pause).done, 3.0))
            assert "have been paused" in log.read_text()
            robot.assert_silent()
            assert call(client, command=ManageLifecycleNodes.Request.RESUME).success
            robot.assert_localized()
            assert not holds_within(lambda: "heartbeat" in log.read_text(), 4.5)
            robot.bridge.process.kill()
            wait_for(lambda: "Have not received a heartbeat" in log.read_text())
            robot.start_bridge()
            robot.assert_localized()
        finally:
            manager.kill()
