"""Small bags of a robot whose camera is off-centre, tilted and facing backwards, for the tests of drives/."""

import numpy as np
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore
from scipy.spatial.transform import Rotation

from posefusion_ros.geometry.pose import make_pose, to_quaternion

TYPES = get_typestore(Stores.ROS2_HUMBLE)
START = 1_700_000_000_123_456_789
WIDTH, HEIGHT = 64, 48


def pose(x=0, y=0, z=0, roll=0, pitch=0, yaw=0):
    return make_pose(Rotation.from_euler("xyz", [roll, pitch, yaw]).as_matrix(), [x, y, z])


BASE_FROM_LINK = pose(-0.3, 0.15, 0.8, pitch=0.3, yaw=np.pi)
LINK_FROM_OPTICAL = pose(roll=-np.pi / 2, yaw=-np.pi / 2)  # As every URDF spells it.
BASE_FROM_OPTICAL = BASE_FROM_LINK @ LINK_FROM_OPTICAL


def stamp_at(seconds):
    return START + round(seconds * 1e9)


def map_from_base(seconds):
    """A slalom, which no straight line between sparse poses follows."""
    return pose(5 + 0.8 * seconds, 3 + np.sin(seconds), yaw=np.arctan2(np.cos(seconds), 0.8))


def map_from_odom(seconds):
    return pose(2 + 0.02 * seconds, -1, yaw=0.5 + 0.005 * seconds)


def odom_from_base(seconds):
    return np.linalg.inv(map_from_odom(seconds)) @ map_from_base(seconds)


def make(kind, *fields):
    return TYPES.types[kind.replace("/", "/msg/")](*fields)


def header(stamp, frame):
    return make("std_msgs/Header", make("builtin_interfaces/Time", *divmod(stamp, 10**9)), frame)


def image(stamp, frame="camera_optical", value=100, encoding="mono8", data=None, step=WIDTH):
    data = np.full(HEIGHT * step, value, np.uint8) if data is None else data
    return make("sensor_msgs/Image", header(stamp, frame), HEIGHT, WIDTH, encoding, 0, step, data)


def compressed(stamp, data, label="jpeg"):
    return make("sensor_msgs/CompressedImage", header(stamp, "camera_optical"), label, np.frombuffer(bytes(data), np.uint8))


def camera_info(frame="camera_optical", fx=50.0):
    k = np.array([fx, 0, 31, 0, 51, 23, 0, 0, 1.0]) * bool(fx)
    p = np.array([45, 0, 30, 0, 0, 46, 22, 0, 0, 0, 1, 0.0]) * bool(fx)
    d, roi = np.array([-0.1, 0.02, 0, 0, 0]), make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
    return make("sensor_msgs/CameraInfo", header(START, frame), HEIGHT, WIDTH, "plumb_bob", d, k, np.eye(3).ravel(), p, 0, 0, roi)


def pose_message(kind, stamp, parent, child, matrix):
    head, rotation = header(stamp, parent), make("geometry_msgs/Quaternion", *to_quaternion(matrix))
    if kind == "TransformStamped":
        transform = make("geometry_msgs/Transform", make("geometry_msgs/Vector3", *matrix[:3, 3]), rotation)
        return make("geometry_msgs/TransformStamped", head, child, transform)
    plain = make("geometry_msgs/Pose", make("geometry_msgs/Point", *matrix[:3, 3]), rotation)
    if kind == "PoseStamped":
        return make("geometry_msgs/PoseStamped", head, plain)
    uncertain = make("geometry_msgs/PoseWithCovariance", plain, np.zeros(36))
    if kind == "PoseWithCovarianceStamped":
        return make("geometry_msgs/PoseWithCovarianceStamped", head, uncertain)
    still = make("geometry_msgs/Vector3", 0, 0, 0)
    twist = make("geometry_msgs/TwistWithCovariance", make("geometry_msgs/Twist", still, still), np.zeros(36))
    return make("nav_msgs/Odometry", head, child, uncertain, twist)


def poses(kind, parent, child, pose_at, period=0.04):
    return [pose_message(kind, stamp_at(t), parent, child, pose_at(t)) for t in np.arange(0, 6.001, period)]


def tf(parent, child, pose_at, period=0.04):
    return [make("tf2_msgs/TFMessage", [each]) for each in poses("TransformStamped", parent, child, pose_at, period)]


def tf_static(*edges):
    return [make("tf2_msgs/TFMessage", [pose_message("TransformStamped", 0, *edge)]) for edge in edges]


def camera_topics(frame="camera_optical"):
    images = [image(stamp_at(t), frame) for t in np.arange(0.013, 5.9, 0.1)]
    return {"/camera/image_raw": images, "/camera/camera_info": [camera_info(frame)]}


def write_bag(path, topics, storage="mcap"):
    """Each topic's messages are recorded in the order given, whatever their stamps."""
    with Writer(path, version=8, storage_plugin=StoragePlugin[storage.upper()]) as bag:
        for topic, messages in topics.items():
            connection = bag.add_connection(topic, messages[0].__msgtype__, typestore=TYPES)
            for index, message in enumerate(messages):
                bag.write(connection, START + index, TYPES.serialize_cdr(message, message.__msgtype__))
    return path
