"""ROS messages as the package's own types. Messages from a bag and from rclpy are taken alike."""

import re
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import cv2
import numpy as np
from rosbags.image import ImageError, image_to_cvimage
from rosbags.image.image import Format, convert_color, to_cvtype

from posefusion_ros.drives.calibration import make_camera, rectified_camera
from posefusion_ros.drives.images import SensorDepth, decode_grey
from posefusion_ros.drives.tables.pose_rows import are_poses
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import Array, Pose, from_quaternion

PLAIN_ENCODINGS = {"8UC1": "mono8", "8UC3": "bgr8", "8UC4": "bgra8", "16UC1": "mono16"}


def stamp_of(message: Any) -> int:
    """The header's stamp in nanoseconds."""
    return int(message.header.stamp.sec) * 10**9 + int(message.header.stamp.nanosec)


def is_rectified(image_topic: str) -> bool:
    """Whether the topic's name says that its distortion is already removed, as in image_rect_color."""
    return re.search(r"(^|[/_])rect(ified)?([/_]|$)", image_topic) is not None


def pose_values(message: Any) -> tuple[float, ...]:
    """x, y, z, then the quaternion's x, y, z, w, of a Pose or a Transform, or of any message that wraps one."""
    while hasattr(message, "pose"):
        message = message.pose
    message = getattr(message, "transform", message)
    p, q = (message.position, message.orientation) if hasattr(message, "position") else (message.translation, message.rotation)
    return p.x, p.y, p.z, q.x, q.y, q.z, q.w


def pose_of(message: Any) -> Pose:
    """Of PoseStamped, PoseWithCovarianceStamped, Odometry, TransformStamped, or a bare Pose or Transform."""
    values = np.array(pose_values(message))
    if not are_poses(values):
        raise PosefusionError("the pose is not finite or its quaternion is not of unit length; check its publisher")
    return from_quaternion(values[:3], values[3:])


def camera_from_info(info: Any, rectified: bool = False) -> Camera:
    """The camera of the raw images or, if `rectified`, of those that image_proc makes from them."""
    if not np.any(info.k):
        raise PosefusionError(
            "the CameraInfo is all zeros, which means an uncalibrated camera; calibrate it, or give a calibration file"
        )
    camera = make_camera(int(info.width), int(info.height), info.k, info.d, info.distortion_model)
    if rectified:
        camera = rectified_camera(camera, info.p)
    roi = info.roi
    if roi.width and roi.height:
        camera = replace(camera, width=roi.width, height=roi.height, cx=camera.cx - roi.x_offset, cy=camera.cy - roi.y_offset)
    if info.binning_x > 1 or info.binning_y > 1:
        camera = camera.resized(camera.width // max(info.binning_x, 1), camera.height // max(info.binning_y, 1))
    return camera


def grey_image(message: Any, depth: SensorDepth | None = None) -> Array:
    """An Image or a CompressedImage as 8-bit grey, which may share the message's memory.

    Pass one `SensorDepth` for all of a camera's frames, or 16-bit images are each scaled on their own and can flicker.
    """
    depth = depth or SensorDepth()
    data = np.frombuffer(message.data, np.uint8)
    if hasattr(message, "format"):
        return _grey_of_compressed(message.format, data, depth)
    encoding = PLAIN_ENCODINGS.get(message.encoding, message.encoding)
    try:
        bits, layout, _, channels = to_cvtype(encoding)
        if layout == Format.GENERIC:  # Depth or other numbers, which would be cast to noise.
            raise ImageError
        # rosbags-image takes no notice of `step`, so it is given rows without their padding.
        packed: Any = SimpleNamespace(
            encoding=encoding,
            height=message.height,
            width=message.width,
            is_bigendian=bool(message.is_bigendian) and bits > 8,
            data=_packed_rows(message, data, message.width * channels * bits // 8),
        )
        pixels = image_to_cvimage(packed)
        if encoding in ("nv12", "nv21"):
            return np.asarray(pixels)  # The first plane is the grey image.
        return depth.to_8_bits(convert_color(pixels, encoding, "mono16" if bits == 16 else "mono8"))
    except (ImageError, cv2.error):
        raise PosefusionError(
            f"a {message.width}x{message.height} image in {message.encoding!r} can't be read; "
            "set the camera driver to mono8, mono16, rgb8, bgr8, Bayer or YUV 4:2:2"
        ) from None


def _grey_of_compressed(label: str, data: Array, depth: SensorDepth) -> Array:
    # rosbags-image would decode the colour planes only to drop them, and it fails on grey JPEGs.
    image = decode_grey(data, depth)
    # image_transport writes "SOURCE; CODEC compressed TARGET", and no target if it left a Bayer mosaic as it was.
    mosaic = re.fullmatch(r"(bayer_(?:rggb|bggr|gbrg|grbg))\d+; \w+ compressed\s*(bayer\w+)?", label)
    return convert_color(image, f"{mosaic[1]}8", "mono8") if mosaic else image


def _packed_rows(message: Any, data: Array, row_bytes: int) -> Array:
    step = message.step or row_bytes
    size = message.height * step
    has_more_planes = message.encoding in ("nv12", "nv21")
    if not size or not row_bytes or step < row_bytes or len(data) < size or (len(data) >= size + step and not has_more_planes):
        raise PosefusionError(
            f"the image is corrupt: {len(data)} bytes with a step of {message.step} are not "
            f"{message.width}x{message.height} in {message.encoding}; check the camera driver"
        )
    return np.ascontiguousarray(data[:size].reshape(message.height, step)[:, :row_bytes])
