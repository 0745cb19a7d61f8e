"""The package's types as ROS messages. Stamps, poses and images are read by `drives.messages`, as they are from bags."""

from array import array

import numpy as np
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs import msg as geometry
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from posefusion_ros.drives.messages import pose_of, stamp_of
from posefusion_ros.errors import PosefusionError
from posefusion_ros.estimates import SECOND, Reason, TrackingState
from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import Array, Pose, rotate_covariance, to_quaternion

STATE_LEVELS = {
    TrackingState.INITIALIZING: DiagnosticStatus.WARN,
    TrackingState.TRACKING: DiagnosticStatus.OK,
    TrackingState.COASTING: DiagnosticStatus.WARN,
    TrackingState.LOST: DiagnosticStatus.ERROR,
}


def time_message(stamp: int) -> Time:
    seconds, nanoseconds = divmod(int(stamp), SECOND)
    if seconds >= 2**31:
        raise PosefusionError(f"the stamp {seconds} s is past what ROS can hold; check the unit of the drive's stamps")
    return Time(sec=seconds, nanosec=nanoseconds)


def header_message(stamp: int, frame: str) -> Header:
    return Header(stamp=time_message(stamp), frame_id=frame)


def pose_message(pose: Pose) -> geometry.Pose:
    message = geometry.Pose()
    position, orientation = message.position, message.orientation
    position.x, position.y, position.z = pose[:3, 3].tolist()
    orientation.x, orientation.y, orientation.z, orientation.w = to_quaternion(pose).tolist()
    return message


def stamped_pose_message(stamp: int, frame: str, pose: Pose) -> geometry.PoseStamped:
    return geometry.PoseStamped(header=header_message(stamp, frame), pose=pose_message(pose))


def pose_in(frame: str, message: geometry.PoseStamped | geometry.PoseWithCovarianceStamped) -> Pose:
    """The pose of a message that must be in this frame, or name none."""
    if message.header.frame_id.lstrip("/") not in ("", frame.lstrip("/")):
        raise PosefusionError(f"the pose is in {message.header.frame_id!r}, not {frame!r}; mend its publisher or map_frame")
    return pose_of(message)


def covariance_message(stamped: geometry.PoseStamped, pose: Pose, covariance: Array) -> geometry.PoseWithCovarianceStamped:
    """`stamped`, which holds `pose`, with a covariance turned from the body's own axes to the header frame's, as ROS has it."""
    along_frame = np.asarray(rotate_covariance(pose[:3, :3], covariance), np.float64).ravel()
    return geometry.PoseWithCovarianceStamped(
        header=stamped.header, pose=geometry.PoseWithCovariance(pose=stamped.pose, covariance=along_frame)
    )


def covariance_of(message: geometry.PoseWithCovarianceStamped, pose: Pose) -> Array | None:
    """The covariance along the body's own axes, given the message's pose; None if it is all zero, which means unknown."""
    covariance = np.asarray(message.pose.covariance).reshape(6, 6)
    if not covariance.any():
        return None
    if not np.isfinite(covariance).all() or np.linalg.eigvalsh(covariance)[0] < -1e-9 * abs(covariance).max():
        raise PosefusionError("the covariance is not finite and positive; mend its publisher")
    return rotate_covariance(pose[:3, :3].T, covariance)


def state_message(stamp: int, state: TrackingState, reason: Reason | None = None) -> DiagnosticArray:
    """The one standard type that holds a stamp and words."""
    values = [KeyValue(key="reason", value=reason.value if reason else "")]
    status = DiagnosticStatus(level=STATE_LEVELS[state], name="tracking", message=state.value, values=values)
    return DiagnosticArray(header=header_message(stamp, ""), status=[status])


def reason_of(message: DiagnosticArray) -> Reason | None:
    return next((Reason(entry.value) for entry in message.status[0].values if entry.key == "reason" and entry.value), None)


def no_fix_message(stamp: int, reason: Reason) -> Header:
    """The reason travels with the stamp, since on a topic of its own it could come after the frame was fused."""
    return header_message(stamp, reason.value)


def no_fix_of(header: Header) -> tuple[int, Reason]:
    """Another absolute source need not name a reason."""
    known = {reason.value: reason for reason in Reason}
    return stamp_of(geometry.PoseStamped(header=header)), known.get(header.frame_id, Reason.UNMAPPED)


def state_of(message: DiagnosticArray) -> TrackingState:
    return TrackingState(message.status[0].message)


def pixels_message(stamp: int, frame: str, pixels: Array) -> geometry.PolygonStamped:
    points = [geometry.Point32(x=u, y=v) for u, v in pixels.astype(float).tolist()]
    return geometry.PolygonStamped(header=header_message(stamp, frame), polygon=geometry.Polygon(points=points))


def pixels_of(message: geometry.PolygonStamped) -> Array:
    return np.array([(point.x, point.y) for point in message.polygon.points]).reshape(-1, 2)


def image_message(header: Header, image: Array) -> Image:
    height, width = image.shape
    # rclpy takes an array.array as it is, and checks any other sequence byte by byte.
    return Image(header=header, height=height, width=width, encoding="mono8", step=width, data=array("B", image.tobytes()))


def camera_info_message(camera: Camera) -> CameraInfo:
    return CameraInfo(
        width=camera.width,
        height=camera.height,
        distortion_model=camera.model,
        d=[float(coefficient) for coefficient in camera.distortion],
        k=camera.matrix.astype(float).ravel(),
        r=np.eye(3).ravel(),
        p=(camera.matrix @ np.eye(3, 4)).ravel(),
    )
