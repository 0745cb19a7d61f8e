"""Cameras as they come, and as they fail."""

import signal
import time
from array import array

import cv2
import numpy as np
import pytest

pytest.importorskip("rclpy", reason="ROS 2 is not installed")

from live_rig import figures, wait_for
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CompressedImage, Image

from posefusion_ros.drives.calibration import write_calibration
from posefusion_ros.estimates import SECOND
from posefusion_ros.nodes import topics
from posefusion_ros.nodes.conversions import camera_info_message, image_message
from posefusion_ros.nodes.diagnostics import ERROR

PIXELS = {
    "mono8": lambda grey: grey,
    "mono16": lambda grey: grey.astype("<u2") * 257,
    "rgb8": lambda grey: np.dstack([grey, grey, grey // 2]),
    "bgr8": lambda grey: np.dstack([grey // 2, grey, grey]),
    "bayer_rggb8": lambda grey: grey,
    "yuv422": lambda grey: np.dstack([np.full_like(grey, 128), grey]),
    "yuv422_yuy2": lambda grey: np.dstack([grey, np.full_like(grey, 128)]),
}


def padded(encoding):
    def encode(header, grey):
        height, width = grey.shape
        rows = np.pad(PIXELS[encoding](grey).reshape(height, -1).view(np.uint8), ((0, 0), (0, 24)), constant_values=255)
        data = array("B", rows.tobytes())
        return Image(header=header, height=height, width=width, encoding=encoding, step=rows.shape[1], data=data)

    return encode


def jpeg(header, grey):
    return CompressedImage(header=header, format="jpeg", data=array("B", cv2.imencode(".jpg", grey)[1].tobytes()))


def offering(rig, make):
    return lambda: (rig.step(), rig.offer(make()))


@pytest.mark.parametrize("encoding", PIXELS)
def test_encodings_with_padded_rows(rig, encoding):
    rig.assert_tracks(rig.play(10, padded(encoding)))


def test_a_best_effort_camera_and_then_a_reliable_one(rig):
    def reliabilities():
        return [each.qos_profile.reliability.name for each in rig.node.get_subscriptions_info_by_topic("/robot/image")]

    rig.plug_camera(qos_profile_sensor_data)
    wait_for(lambda: reliabilities() == ["BEST_EFFORT"] * 2)
    rig.assert_recovers()
    rig.plug_camera()
    wait_for(lambda: reliabilities() == ["RELIABLE"] * 2)
    rig.assert_recovers()


def test_compressed_images(rig):
    rig.plug_camera(kind=CompressedImage, topic="image/compressed")
    try:
        rig.settle(jpeg)
        rig.step()
        rig.offer(CompressedImage(header=rig.image().header, format="jpeg", data=array("B", b"\xff\xd8 cut short")))
        rig.assert_tracks(rig.play(10, jpeg))
    finally:
        rig.plug_camera()


def test_a_corrupt_frame_costs_only_itself(rig):
    for damage in ({"data": array("B", b"short")}, {"encoding": "no such"}, {"height": 2**31, "width": 2**31}):
        corrupt = rig.step()
        message = rig.image()
        for name, value in damage.items():
            setattr(message, name, value)
        rig.offer(message)
        rig.assert_tracks(rig.play(4))
        assert corrupt not in rig.heard[topics.POSE]


def test_a_resolution_that_disagrees_with_the_calibration_is_named(rig):
    half = offering(rig, lambda: rig.image(lambda header, grey: image_message(header, grey[::2, ::2])))
    rig.report("absolute_pose", f"calibration is for {rig.camera.width}x{rig.camera.height}", meanwhile=half)
    assert "calibration is for" in rig.processes["absolute_pose"].log.read_text()
    rig.assert_recovers()


def test_three_frames_in_ten_dropped(rig):
    before = int(figures(rig.report("relative_pose"))["dropped_frames"])
    rig.settle()
    dropped = np.random.default_rng(1).permutation(60) < 18
    stamps = [rig.step() if drop else rig.play(1)[0] for drop in dropped]
    rig.assert_tracks(np.array(stamps)[~dropped].tolist())
    rig.play(1)
    assert int(figures(rig.report("relative_pose"))["dropped_frames"]) >= before + 18


def test_duplicate_zero_and_out_of_order_stamps(rig):
    first = len(rig.published_stamps)
    for bad_stamp in (lambda: rig.stamp, lambda: 0, lambda: rig.stamp - rig.period // 2, lambda: rig.stamp - 100 * SECOND):
        rig.offer(rig.image(lambda header, _: image_message(header, rig.images[len(rig.images) // 2]), bad_stamp()))
        rig.assert_tracks(rig.play(4))
    assert (np.diff(rig.published_stamps[first - 1 :]) > 0).all()
    rig.report("absolute_pose", "stamp is zero", meanwhile=lambda: rig.offer(rig.image(stamp=0)))


def test_one_stamp_from_the_far_future_does_not_block_the_present(rig):
    future = rig.step() + 10_000 * SECOND
    rig.truth[future] = rig.truth[rig.stamp]
    rig.offer(rig.image(stamp=future))
    rig.assert_recovers()


@pytest.mark.parametrize("lap", [15, 70], ids=["shorter than fusion's memory", "longer"])
def test_a_looping_bag(rig, lap):
    start = rig.stamp, rig.index
    rig.play(lap)
    rig.stamp, rig.index = start
    rig.heard.clear()
    rig.assert_recovers()
    assert min(rig.heard[topics.POSE]) <= start[0] + 12 * rig.period


def test_a_camera_silent_for_ten_seconds(rig):
    silence_ends, published = time.monotonic() + 10, len(rig.published_stamps)
    rig.report("absolute_pose", "/robot/image has a publisher but nothing arrives", ERROR)
    rig.plug_camera(kind=None)
    rig.report("relative_pose", "/robot/image has no publisher", ERROR)
    rig.report("fusion", "lost", ERROR)
    time.sleep(max(silence_ends - time.monotonic(), 0))
    assert rig.state == "lost" and len(rig.published_stamps) <= published + 1
    rig.plug_camera()
    for _ in range(10 * SECOND // rig.period):
        rig.step()
    rig.assert_recovers()


def test_a_covered_lens(rig):
    noise = np.random.default_rng(1)
    dark = rig.play(60, lambda header, grey: image_message(header, noise.integers(2, 7, grey.shape, np.uint8)))
    assert rig.state == "lost" and rig.reason.value == rig.heard[topics.NO_FIX][dark[-1]].frame_id
    assert not set(dark) & set(rig.heard[topics.ABSOLUTE_POSE]) and not set(dark[-10:]) & set(rig.heard[topics.POSE])
    rig.assert_recovers()


def test_a_frozen_image_while_the_wheels_turn(rig):
    for _ in range(20):
        rig.play(1)
        rig.turn_wheels(1.02)
    frozen, since, stamps = rig.image(), rig.truth[rig.stamp], []
    for _ in range(3 * SECOND // rig.period):
        stamps.append(rig.step())
        frozen.header = rig.image().header
        rig.turn_wheels(1.02)
        rig.offer(frozen)
    wait_for(lambda: rig.stamp in rig.heard[topics.POSE])
    assert np.linalg.norm(rig.truth[rig.stamp][:3, 3] - since[:3, 3]) > 0.5, "the drive must move for this test"
    assert rig.errors(stamps)[0].max() < 0.15
    assert not set(stamps[5:]) & set(rig.heard[topics.ABSOLUTE_POSE])
    assert rig.heard[topics.NO_FIX][rig.stamp].frame_id == "frozen"
    assert "coasting" in rig.states[-2:]
    assert "frozen" in rig.processes["absolute_pose"].log.read_text()
    rig.assert_recovers()


def test_a_node_that_falls_behind_skips_to_the_newest_frame(rig):
    process = rig.processes["absolute_pose"].process
    messages = [(rig.step(), rig.image()) for _ in range(12)]
    process.send_signal(signal.SIGSTOP)
    try:
        for _, message in messages:
            rig.offer(message)
    finally:
        process.send_signal(signal.SIGCONT)

    def answered():
        return [stamp for stamp, _ in messages if stamp in rig.heard[topics.ABSOLUTE_POSE] or stamp in rig.heard[topics.NO_FIX]]

    wait_for(lambda: rig.stamp in answered())
    assert len(answered()) <= 6
    rig.assert_recovers()


def test_camera_info_that_comes_late_and_once_and_then_a_file(rig, tmp_path):
    """Every other test has its CameraInfo sent once, latched, before the nodes start."""
    rig.plug_info(None)
    try:
        rig.end("absolute_pose")
        rig.start("absolute_pose")
        rig.report("absolute_pose", "no CameraInfo: /robot/camera_info has no publisher", ERROR, offering(rig, rig.image))

        rig.plug_info(topics.RELIABLE)
        wait_for(lambda: rig.info_publisher.get_subscription_count() == 2)
        rig.report("absolute_pose")
        broken = camera_info_message(rig.camera)
        broken.k[0] = np.nan
        rig.info_publisher.publish(broken)
        rig.report("absolute_pose", "not finite", ERROR, offering(rig, rig.image))
        rig.info_publisher.publish(camera_info_message(rig.camera))
        rig.assert_recovers()

        write_calibration(tmp_path / "camera.yaml", rig.camera)
        rig.end("absolute_pose")
        rig.start("absolute_pose", calibration=str(tmp_path / "camera.yaml"))
        rig.assert_recovers()
        assert rig.info_publisher.get_subscription_count() == 1
    finally:
        rig.plug_info(topics.LATCHED)
        rig.info_publisher.publish(camera_info_message(rig.camera))
