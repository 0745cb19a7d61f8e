"""What the nodes publish, and what they do when their inputs or their neighbours fail."""

import signal
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import psutil
import pytest

pytest.importorskip("rclpy", reason="ROS 2 is not installed")

from geometry_msgs.msg import PolygonStamped, PoseStamped, PoseWithCovarianceStamped
from live_rig import NODES, PATIENCE, figures, holds_within, wait_for
from nav_msgs.msg import Odometry
from rcl_interfaces.srv import DescribeParameters
from rclpy.qos import QoSProfile
from std_msgs.msg import Empty
from std_srvs.srv import Trigger

from posefusion_ros.drives.calibration import read_calibration
from posefusion_ros.drives.messages import pose_of
from posefusion_ros.drives.opening import open_drive
from posefusion_ros.estimates import SECOND
from posefusion_ros.evaluation.replay.processes import NodeProcess, isolated_environment
from posefusion_ros.geometry.pose import from_step
from posefusion_ros.nodes import topics
from posefusion_ros.nodes.conversions import covariance_message, covariance_of, pixels_of, stamped_pose_message
from posefusion_ros.nodes.diagnostics import ERROR, OK
from posefusion_ros.nodes.forwarding import Forwarder
from posefusion_ros.simulation.drive import Scenario, SimulatedDrive
from posefusion_ros.simulation.recording import write_bag


def position_variance(rig, stamp):
    return wait_for(lambda: rig.heard[topics.POSE_COVARIANCE].get(stamp)).pose.covariance.reshape(6, 6)[:3, :3].trace()


def test_the_three_nodes_follow_a_drive(rig):
    stamps = rig.play(100)
    rig.assert_tracks(stamps, 0.98)
    metres, degrees = rig.errors(stamps)
    assert np.median(metres) < 0.02 and np.median(degrees) < 0.3
    assert {rig.heard[topics.POSE][stamp].header.frame_id for stamp in stamps[-3:]} == {"map"}
    assert len({rig.heard[topics.RELATIVE_POSE][stamp].header.frame_id for stamp in stamps}) == 1
    for topic in (topics.POSE, topics.ABSOLUTE_POSE):
        side = wait_for(lambda topic=topic: rig.heard[f"{topic}/covariance"].get(stamps[-1]))
        assert side.pose.pose == rig.heard[topic][stamps[-1]].pose
        assert np.linalg.eigvalsh(covariance_of(side, pose_of(side))).min() > 0


def test_diagnostics_hold_rates_delay_drops_and_inliers(rig):
    absolute = figures(rig.report("absolute_pose", "running", OK, lambda: rig.play(1)))
    assert float(absolute["rate_hz"]) > 0 and float(absolute["inliers"]) > 10 and float(absolute["work_ms"]) > 0
    assert {"delay_ms", "dropped_frames", "refused_frames"} <= set(absolute)
    assert absolute["state"] == "tracking" and abs(float(absolute["focal_error_percent"])) < 0.3
    fusion = figures(rig.report("fusion", "tracking", OK, lambda: rig.play(1)))
    assert min(float(fusion[name]) for name in ("rate_hz", "absolute_pose_hz", "relative_pose_hz", "position_sigma_m")) > 0


def test_a_service_saves_the_lens_and_replaces_no_file(rig):
    client, answers = rig.node.create_client(Trigger, topics.SAVE_CALIBRATION), []
    assert client.wait_for_service(PATIENCE) and rig.play(30)
    for _ in range(2):
        wait_for((call := client.call_async(Trigger.Request())).done)
        answers.append(call.result())
    assert answers[0].success and not answers[1].success and "exists" in answers[1].message
    assert read_calibration(rig.saved_calibration).fx == pytest.approx(rig.camera.fx, rel=0.003)


def test_inlier_pixels_come_once_someone_listens(rig):
    subscription = rig.listen(topics.INLIER_PIXELS, PolygonStamped)
    pixels = pixels_of(wait_for(lambda: rig.play(1) and rig.heard[topics.INLIER_PIXELS].get(rig.stamp - rig.period)))
    rig.node.destroy_subscription(subscription)
    assert len(pixels) > 10 and rig.camera.contains(pixels, -5).all()


def test_a_namespace_holds_all_of_a_robots_topics(rig):
    lookups = rig.node.get_publisher_names_and_types_by_node, rig.node.get_subscriber_names_and_types_by_node
    names = {topic for node in NODES for lookup in lookups for topic, _ in lookup(node, "/robot")}
    assert {"/robot/image", "/robot/wheel_pose", "/robot/pose"} <= names
    assert {name for name in names if not name.startswith("/robot/")} <= {"/diagnostics", "/rosout", "/parameter_events"}


def test_parameters_are_described_with_their_ranges(rig):
    client = rig.node.create_client(DescribeParameters, "fusion/describe_parameters")
    assert client.wait_for_service(PATIENCE)
    answer = client.call_async(DescribeParameters.Request(names=["max_coast_time", "device"]))
    wait_for(answer.done)
    coast, device = answer.result().descriptors
    assert "Seconds" in coast.description and coast.floating_point_range[0].to_value == 60
    assert "cuda" in device.additional_constraints


def test_the_absolute_node_does_not_load_torch(rig):
    def has_torch(name):
        return any("libtorch" in mapped.path for mapped in psutil.Process(rig.processes[name].process.pid).memory_maps())

    assert has_torch("fusion") and not has_torch("absolute_pose")


def test_nan_and_garbage_on_every_input_topic(rig):
    spare = dict.fromkeys((topics.ABSOLUTE_POSE, topics.RELATIVE_POSE), PoseStamped)
    spare |= dict.fromkeys((topics.ABSOLUTE_COVARIANCE, topics.RELATIVE_COVARIANCE), PoseWithCovarianceStamped)
    publishers = {topic: rig.node.create_publisher(kind, topic, topics.RELIABLE) for topic, kind in spare.items()}
    before = int(figures(rig.report("fusion"))["refused_inputs"])
    rig.settle()
    for bad in (np.nan, np.inf, -1e300):
        stamp, pose = rig.stamp + rig.period // 2, rig.truth[rig.stamp]
        bad_pose, good_pose = stamped_pose_message(stamp, "map", pose), stamped_pose_message(stamp, "map", pose)
        bad_pose.pose.position.x = bad_pose.pose.orientation.w = bad
        bad_covariance = covariance_message(good_pose, pose, np.eye(6))
        bad_covariance.pose.covariance[7] = bad
        for topic, publisher in publishers.items():
            publisher.publish(bad_pose if spare[topic] is PoseStamped else bad_covariance)
        rig.wheels.publish(bad_pose)
        rig.hints.publish(bad_pose)
        rig.assert_tracks(rig.play(6))
        assert stamp not in rig.heard[topics.POSE]
    assert int(figures(rig.report("fusion"))["refused_inputs"]) >= before + 15
    assert "/robot/pose_hint: the pose is not finite" in rig.processes["absolute_pose"].log.read_text()
    for publisher in publishers.values():
        rig.node.destroy_publisher(publisher)


def test_the_player_forwards_a_bags_topics_but_not_its_localization(rig, tmp_path):
    forwarded = {"/odom": Odometry}
    if find_spec("tf2_msgs"):
        forwarded["/tf"] = import_module("tf2_msgs.msg").TFMessage
    drive = SimulatedDrive(Scenario(size=10.0, seconds=1.0, width=64, height=64))
    write_bag(drive, tmp_path / "bag")
    heard = {topic: [] for topic in forwarded}
    deep = QoSProfile(depth=100)
    subscriptions = [rig.node.create_subscription(kind, topic, heard[topic].append, deep) for topic, kind in forwarded.items()]
    pending = list(Forwarder(rig.node, open_drive(tmp_path / "bag"), ", ".join([*forwarded, "absent"]), "map").messages())
    assert (np.diff([each.stamp for each in pending]) >= 0).all()
    wait_for(lambda: all(rig.node.count_publishers(topic) for topic in forwarded))
    for each in pending:
        each.send()
    wait_for(lambda: sum(map(len, heard.values())) == len(pending))
    assert np.allclose([pose_of(message) for message in heard["/odom"]], drive.wheel_odometry().poses)
    assert all(each.header.frame_id == "odom" for message in heard.get("/tf", []) for each in message.transforms)
    for subscription in subscriptions:
        rig.node.destroy_subscription(subscription)


def test_relocalize_starts_afresh_and_a_wrong_hint_does_no_harm(rig):
    rig.relocalize.publish(Empty())
    wait_for(lambda: rig.state == "initializing")
    rig.hints.publish(stamped_pose_message(rig.stamp, "map", rig.truth[rig.stamp] @ from_step(np.array([3.0, 0, 1, 0, 2, 0]))))
    rig.assert_recovers()


def test_absolute_killed_and_respawned(rig):
    rig.play(40)
    rig.end("absolute_pose", signal.SIGKILL)
    coasted = rig.play(5)
    wait_for(lambda: rig.state == "coasting" and rig.stamp in rig.heard[topics.POSE])
    rig.assert_tracks(coasted)
    assert (np.diff([position_variance(rig, stamp) for stamp in coasted]) > 0).all()
    for _ in range(3 * SECOND // rig.period):
        rig.step()
        rig.offer(rig.image())
    rig.report("fusion", "lost. /robot/absolute_pose", ERROR)
    assert rig.stamp not in rig.heard[topics.POSE]
    rig.start("absolute_pose")
    rig.assert_recovers()


def test_relative_killed_and_respawned(rig):
    epoch = rig.heard[topics.RELATIVE_POSE][rig.stamp].header.frame_id
    rig.end("relative_pose", signal.SIGKILL)
    rig.assert_tracks(rig.play(5))
    rig.start("relative_pose")
    rig.assert_recovers()
    assert rig.heard[topics.RELATIVE_POSE][rig.stamp].header.frame_id != epoch


def test_fusion_killed_and_respawned(rig):
    rig.end("fusion", signal.SIGKILL)
    rig.start("fusion")
    wait_for(lambda: rig.state == "initializing")
    rig.assert_recovers()


def test_a_foreign_absolute_source_whose_poses_come_late(rig):
    rig.end("absolute_pose")
    source = rig.node.create_publisher(PoseStamped, topics.ABSOLUTE_POSE, topics.BEST_EFFORT)
    try:
        rig.relocalize.publish(Empty())
        wait_for(lambda: rig.state == "initializing")
        unfixed = rig.play(4)
        source.publish(stamped_pose_message(rig.stamp, "odom", np.eye(4)))
        rig.report("fusion", "the pose is in 'odom', not 'map'")
        assert not set(unfixed) & set(rig.heard[topics.POSE])

        stamps = rig.play(3)
        for _ in range(15):
            source.publish(stamped_pose_message(stamps[-3], "map", rig.truth[stamps[-3]]))
            stamps += rig.play(1)
            holds_within(lambda: rig.stamp in rig.heard[topics.POSE], 0.5)
        rig.assert_tracks(stamps[-8:])
    finally:
        rig.node.destroy_publisher(source)


def test_ctrl_c_twice_ends_each_node_cleanly(rig):
    for name in NODES:
        rig.step()
        rig.image_publisher.publish(rig.image())
        rig.processes[name].process.send_signal(signal.SIGINT)
        node = rig.end(name)
        assert node.process.returncode == 0 and "Traceback" not in node.log.read_text()


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [({"site": ""}, "site is not set"), ({"max_patches": 1}, "max_patches"), ({"search_interval": "soon"}, "give a number")],
)
def test_a_bad_parameter_gets_one_line(tmp_path, site_path, parameters, cause):
    with isolated_environment() as environment:
        node = NodeProcess("absolute_pose", {"site": str(site_path), **parameters}, tmp_path, environment)
        assert node.process.wait(PATIENCE) == 1
    (line,) = node.log.read_text().splitlines()
    assert cause in line
