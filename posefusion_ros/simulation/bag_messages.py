"""The ROS messages of a simulated bag."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from posefusion_ros.drives.bags.writing import header, make, pose_message, pose_stamped, rotation_message
from posefusion_ros.drives.drive import Frame
from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import BODY_FROM_OPTICAL, Array, Pose, invert, to_step
from posefusion_ros.simulation.drive import SimulatedDrive

OPTICAL_FRAME = "camera_optical_frame"
TWIST_COVARIANCE = np.diag([0.02, 0.02, 0.001, 0.001, 0.001, 0.02]).ravel() ** 2

Record = tuple[int, str, Any]
"""A stamp, a topic and a message."""


def raw_image(frame: Frame) -> Any:
    height, width = frame.image.shape
    return make("sensor_msgs/Image", header(frame.stamp, OPTICAL_FRAME), height, width, "mono8", 0, width, frame.image.ravel())


def compressed_image(stamp: int, jpeg: Array) -> Any:
    return make("sensor_msgs/CompressedImage", header(stamp, OPTICAL_FRAME), "mono8; jpeg compressed mono8", jpeg)


def camera_records(drive: SimulatedDrive) -> Iterator[Record]:
    reference = drive.reference()
    for stamp, map_from_camera in zip(reference.stamps.tolist(), reference.poses, strict=True):
        yield stamp, "/camera_info", _camera_info(stamp, drive.camera)
        yield stamp, "/reference_pose", pose_stamped(stamp, map_from_camera)


def localization_records(drive: SimulatedDrive) -> Iterator[Record]:
    """The mounting, and what a perfect lidar localizer would publish."""
    wheels, images = drive.wheel_odometry(), set(drive.stamps().tolist())
    # At the wheels' stamps as well as the images', so that a reader has no need to interpolate across a kidnap.
    truth = drive.base_reference(np.union1d(drive.stamps(), wheels.stamps))
    first = int(truth.stamps[0])
    mounting = ("base_link", "camera_link", drive.vehicle.base_from_link), ("camera_link", OPTICAL_FRAME, BODY_FROM_OPTICAL)
    yield first, "/tf_static", _transforms(first, *mounting)
    corrections = truth.poses @ invert(wheels.at(truth.stamps)[0])
    for stamp, map_from_base, map_from_odom in zip(truth.stamps.tolist(), truth.poses, corrections, strict=True):
        yield stamp, "/tf", _transforms(stamp, ("map", "odom", map_from_odom))
        if stamp in images:
            yield stamp, "/base_pose", pose_stamped(stamp, map_from_base)


def wheel_records(drive: SimulatedDrive) -> Iterator[Record]:
    wheels = drive.wheel_odometry()
    steps = np.array([to_step(step) for step in invert(wheels.poses[:-1]) @ wheels.poses[1:]])
    velocities = steps / np.diff(wheels.stamps)[:, None] * 1e9
    for stamp, odom_from_base, velocity in zip(wheels.stamps.tolist(), wheels.poses, [velocities[0], *velocities], strict=True):
        yield stamp, "/tf", _transforms(stamp, ("odom", "base_link", odom_from_base))
        pose = make("geometry_msgs/PoseWithCovariance", pose_message(odom_from_base), np.zeros(36))
        twist = make("geometry_msgs/Twist", _vector(velocity[:3]), _vector(velocity[3:]))
        twist = make("geometry_msgs/TwistWithCovariance", twist, TWIST_COVARIANCE)
        yield stamp, "/odom", make("nav_msgs/Odometry", header(stamp, "odom"), "base_link", pose, twist)


def _vector(values: Array) -> Any:
    return make("geometry_msgs/Vector3", *values)


def _transforms(stamp: int, *links: tuple[str, str, Pose]) -> Any:
    transforms = []
    for parent, child, pose in links:
        transform = make("geometry_msgs/Transform", _vector(pose[:3, 3]), rotation_message(pose))
        transforms.append(make("geometry_msgs/TransformStamped", header(stamp, parent), child, transform))
    return make("tf2_msgs/TFMessage", transforms)


def _camera_info(stamp: int, camera: Camera) -> Any:
    lens = camera.model, np.array(camera.distortion or (0.0,) * 5)
    matrices = camera.matrix.ravel(), np.eye(3).ravel(), (camera.matrix @ np.eye(3, 4)).ravel()
    whole = make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
    return make(
        "sensor_msgs/CameraInfo", header(stamp, OPTICAL_FRAME), camera.height, camera.width, *lens, *matrices, 0, 0, whole
    )
