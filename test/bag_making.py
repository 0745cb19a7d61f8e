"""Small bags of a robot whose camera is off-centre, tilted and facing backwards, for the tests of drives/."""

import sqlite3
import struct
import zlib

import lz4.frame
import numpy as np
from rosbags import rosbag1
from rosbags.rosbag2 import StoragePlugin, Writer
from scipy.spatial.transform import Rotation

from posefusion_ros.drives.bags.records import zstd
from posefusion_ros.drives.bags.writing import TYPES, header, make
from posefusion_ros.geometry.pose import make_pose, to_quaternion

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


def in_time_order(topics):
    """(topic, type, CDR) of every message, interleaved as a recorder would have them."""
    shares = [(index / len(each), topic, message) for topic, each in topics.items() for index, message in enumerate(each)]
    ordered = sorted(shares, key=lambda share: share[0])
    return [(topic, each.__msgtype__, bytes(TYPES.serialize_cdr(each, each.__msgtype__))) for _, topic, each in ordered]


def sized(data, layout="<I"):
    return struct.pack(layout, len(data)) + data


def mcap_bytes(records, compression="", per_chunk=8, is_closed=True):
    """By mcap.dev/spec, with empty message definitions and no summary."""

    def record(opcode, *parts):
        return bytes([opcode]) + sized(b"".join(parts), "<Q")

    magic, channels, chunks = b"\x89MCAP0\r\n", {}, []
    for start in range(0, len(records), per_chunk):
        content = b""
        for topic, kind, data in records[start : start + per_chunk]:
            if topic not in channels:
                number = channels[topic] = struct.pack("<H", len(channels) + 1)
                content += record(3, number, sized(kind.encode()), sized(b""), sized(b""))
                content += record(4, number, number, sized(topic.encode()), sized(b"cdr"), sized(b""))
            content += record(5, channels[topic], struct.pack("<IQQ", 0, START, START), data)
        packed = {"": bytes, "zstd": zstd.compress, "lz4": lz4.frame.compress}[compression](content)
        sizes = struct.pack("<QQQI", START, START, len(content), zlib.crc32(content))
        chunks.append(record(6, sizes, sized(compression.encode()), sized(packed, "<Q")))
    end = record(15, bytes(4)) + record(2, bytes(20)) + magic
    return magic + record(1, sized(b"ros2"), sized(b"")) + b"".join(chunks) + end * is_closed


def open_db3(path, records, journal="MEMORY"):
    """By the schema of rosbag2's SQLite plugin in Foxy, which has no message definitions. The caller closes it."""
    db = sqlite3.connect(path)
    db.executescript(f"""
        PRAGMA journal_mode = {journal};
        CREATE TABLE topics(id INTEGER PRIMARY KEY, name TEXT NOT NULL, type TEXT NOT NULL,
                            serialization_format TEXT NOT NULL, offered_qos_profiles TEXT NOT NULL);
        CREATE TABLE messages(id INTEGER PRIMARY KEY, topic_id INTEGER NOT NULL, timestamp INTEGER NOT NULL, data BLOB NOT NULL);
        CREATE INDEX timestamp_idx ON messages (timestamp ASC);""")
    topics = list(dict.fromkeys((topic, kind) for topic, kind, _ in records))
    db.executemany("INSERT INTO topics VALUES (NULL, ?, ?, 'cdr', '')", topics)
    rows = [(topics.index((topic, kind)) + 1, START + index, data) for index, (topic, kind, data) in enumerate(records)]
    db.executemany("INSERT INTO messages VALUES (NULL, ?, ?, ?)", rows)
    db.commit()
    return db


def write_ros1(path, records, compression=None):
    writer, connections = rosbag1.Writer(path), {}
    writer.chunk_threshold = 20_000
    if compression:
        writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
    with writer:
        for index, (topic, kind, data) in enumerate(records):
            if topic not in connections:
                name = kind.replace("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")  # As tf itself published it.
                connections[topic] = writer.add_connection(topic, name, msgdef="", md5sum="0" * 32)
            writer.write(connections[topic], START + index, TYPES.cdr_to_ros1(data, kind))
    return path
