"""The robot's TF tree: what the bridge reads from it and writes to it."""

from collections import deque
from time import monotonic

from geometry_msgs.msg import PolygonStamped, Quaternion, TransformStamped, Vector3
from rclpy.node import Node
from rclpy.time import Time
from sensor_msgs.msg import CameraInfo
from tf2_ros import Buffer, TransformBroadcaster, TransformException, TransformListener
from tf_transformations import quaternion_from_matrix, translation_from_matrix

from posefusion_ros.drives.messages import pose_of, stamp_of
from posefusion_ros.drives.stamps import is_stale
from posefusion_ros.errors import PosefusionError
from posefusion_ros.estimates import SECOND
from posefusion_ros.geometry.pose import Pose
from posefusion_ros.nodes import topics
from posefusion_ros.nodes.conversions import header_message
from posefusion_ros.settings.robot import BridgeSettings

LATEST = 0
MAX_LEAD = 2 * SECOND
RESTART_PERIOD = 0.5


class RobotFrames:
    def __init__(self, node: Node, settings: BridgeSettings) -> None:
        self._node, self._settings = node, settings
        self._broadcaster = TransformBroadcaster(node)
        self._sent: dict[str, deque[int]] = {}
        self._mountings: dict[str, TransformStamped] = {}
        self._listen()
        self.camera_frame = settings.camera_frame_id
        # Both name the images' frame, and are small. There is no CameraInfo where the calibration is a file.
        sources = [] if self.camera_frame else [(CameraInfo, topics.CAMERA_INFO), (PolygonStamped, topics.INLIER_PIXELS)]
        self._namers = [node.create_subscription(*source, self._on_camera_message, topics.BEST_EFFORT) for source in sources]

    def mounting(self, base: str, stamp: int = LATEST) -> Pose:
        """`base_from_camera`. Where TF does not reach the stamp, the latest known."""
        if not self.camera_frame:
            info = self._node.resolve_topic_name(topics.CAMERA_INFO)
            raise PosefusionError(f"nothing on {info} names the camera's frame yet; start the camera, or set camera_frame_id")
        found = self._look_up(base, self.camera_frame, stamp) or self._look_up(base, self.camera_frame, LATEST)
        if found:
            self._mountings[base] = found
        if base not in self._mountings:
            raise PosefusionError(
                f"{self._node.resolve_topic_name('/tf_static')} has no transform from {base} to {self.camera_frame}; "
                "publish the camera's mounting, or set base_frame_id and camera_frame_id"
            )
        return pose_of(self._mountings[base])

    def odometry_at(self, stamp: int) -> Pose | None:
        found = self._odometry(stamp)
        return pose_of(found) if found else None

    def why_no_odometry(self) -> str:
        link = f"from {self._settings.odom_frame_id} to {self._settings.base_frame_id} on {self._node.resolve_topic_name('/tf')}"
        if self._odometry(LATEST):
            return f"the transform {link} does not reach the images' stamps; check that it runs, and on the camera's clock"
        return f"there is no transform {link}; start the odometry, or set publish_odom if there is none"

    def follow_time(self, stamp: int) -> None:
        """Start afresh if TF holds odometry from long after `stamp`: once a bag loops, tf2 refuses all that is new as old."""
        latest = self._odometry(LATEST)
        if latest and stamp_of(latest) > stamp + MAX_LEAD and monotonic() > self._listening_since + RESTART_PERIOD:
            # Buffer.clear would lose the static transforms in some releases; a new listener is sent them again.
            self._listener.unregister()
            self._listen()

    def send(self, stamp: int, parent: str, child: str, pose: Pose) -> None:
        """Each stamp goes out once, as every listener would warn of a repeat."""
        sent = self._sent.setdefault(child, deque(maxlen=200))
        if sent and is_stale(stamp, sent[-1]):
            return
        sent.append(stamp)
        message = TransformStamped(header=header_message(stamp, parent), child_frame_id=child)
        message.transform.translation = Vector3(**dict(zip("xyz", translation_from_matrix(pose).tolist(), strict=True)))
        message.transform.rotation = Quaternion(**dict(zip("xyzw", map(float, quaternion_from_matrix(pose)), strict=True)))
        self._broadcaster.sendTransform(message)

    def rivals(self) -> list[str]:
        """The links sent from here whose latest transform came from another node."""
        settings = self._settings
        links = (settings.global_frame_id, settings.odom_frame_id), (settings.odom_frame_id, settings.base_frame_id)
        return [
            f"{parent} to {child}"
            for parent, child in links
            if child in self._sent
            and (latest := self._look_up(parent, child, LATEST))
            and stamp_of(latest) not in self._sent[child]
        ]

    def _listen(self) -> None:
        self._buffer = Buffer()
        self._listener = TransformListener(self._buffer, self._node)
        self._listening_since = monotonic()

    def _odometry(self, stamp: int) -> TransformStamped | None:
        return self._look_up(self._settings.odom_frame_id, self._settings.base_frame_id, stamp)

    def _look_up(self, parent: str, child: str, stamp: int) -> TransformStamped | None:
        try:
            return self._buffer.lookup_transform_core(parent, child, Time(nanoseconds=stamp))
        except TransformException:
            return None

    def _on_camera_message(self, message: CameraInfo | PolygonStamped) -> None:
        self.camera_frame = self.camera_frame or message.header.frame_id.lstrip("/")
        while self.camera_frame and self._namers:
            self._node.destroy_subscription(self._namers.pop())
