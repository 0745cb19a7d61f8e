"""Bags as drives: which topics make up the camera, and its frames."""

import logging
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from posefusion_ros.drives.bags.reader import BagReader
from posefusion_ros.drives.bags.rig import Rig
from posefusion_ros.drives.calibration import read_calibration
from posefusion_ros.drives.drive import Drive, Frame
from posefusion_ros.drives.frame_stream import decoded_frames, in_rising_order
from posefusion_ros.drives.messages import camera_from_info, grey_image, is_rectified, stamp_of
from posefusion_ros.drives.reference_options import on_image_clock
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.camera import Camera
from posefusion_ros.geometry.pose import Array, Pose
from posefusion_ros.geometry.trajectory import Trajectory
from posefusion_ros.settings.drives import DriveOptions

IMAGE_KINDS = ("Image", "CompressedImage")
# What image_proc and image_transport append to a camera's namespace.
STREAM_SUFFIX = re.compile(r"(/image(_raw|_color|_mono|_rect)*)?(/compressed)?$")
log = logging.getLogger(__name__)


class BagDrive(Drive):
    def __init__(self, path: Path, options: DriveOptions) -> None:
        self.path = path
        self._options = options
        self.pose_file = Path(options.poses) if options.poses else None
        options.warn_unused(path, "image_rate", *(() if options.poses else ("quaternion_order",)))
        self.bag = BagReader(path)
        self.image_topic = self._choose_image_topic()
        self.image_frame = self.bag.first(self.image_topic).header.frame_id
        self._has_warned = False

    def __len__(self) -> int:
        return self.bag.counts[self.image_topic]

    def stamps(self) -> Array:
        return self._stamps

    def frames(self, only: Collection[int] | None = None) -> Iterator[Frame]:
        return decoded_frames(self.path, self._images(), grey_image, only)

    def reference(self) -> Trajectory:
        return self._reference

    def wheel_odometry(self) -> Trajectory | None:
        return self._wheels[1] if self._wheels else None

    @cached_property
    def base_from_camera(self) -> Pose | None:  # type: ignore[override]
        with self._naming_the_bag():
            return self._rig.optical_in(self._wheels[0]) if self._wheels else None

    @cached_property
    def _stamps(self) -> Array:
        return np.array([stamp for stamp, _ in self._images()], np.int64)

    @cached_property
    def _reference(self) -> Trajectory:
        with self._naming_the_bag():
            return on_image_clock(self._rig.reference(), self._options)

    @cached_property
    def _wheels(self) -> tuple[str, Trajectory] | None:
        with self._naming_the_bag():
            return self._rig.wheels()

    @cached_property
    def _rig(self) -> Rig:
        return Rig(self.bag, self.image_frame, self._options)

    @contextmanager
    def _naming_the_bag(self) -> Iterator[None]:
        try:
            yield
        except PosefusionError as error:
            raise type(error)(f"{self.path}: {str(error).removeprefix(f'{self.path}: ')}") from None

    def _images(self) -> Iterator[tuple[int, Any]]:
        kept, counter = 0, count()
        messages = zip(self.bag.messages(self.image_topic), counter, strict=False)
        for stamped in in_rising_order((stamp_of(message), message) for message, _ in messages):
            kept += 1
            yield stamped
        read = next(counter)
        if kept <= 1 < read - 1 or not kept:
            raise PosefusionError(
                f"{self.path}: the stamps on {self.image_topic} never advance; have the driver set header.stamp"
            )
        if kept < read and not self._has_warned:
            self._has_warned = True
            log.warning("%s: left out %d images whose stamps are zero, repeated or far out of order", self.path, read - kept)

    def _choose_image_topic(self) -> str:
        if self._options.image_topic:
            return self.bag.chosen("--image-topic", self._options.image_topic, *IMAGE_KINDS)
        topics = self.bag.topics(*IMAGE_KINDS)
        if not topics:
            raise PosefusionError(f"{self.path} has no Image or CompressedImage messages; record the camera's image topic")
        pictures = [topic for topic in topics if not self._is_depth(topic)]
        if len({STREAM_SUFFIX.sub("", topic) for topic in pictures}) != 1:
            problem = "several cameras" if pictures else "only what look like depth images"
            raise PosefusionError(f"{self.path} has {problem}; give --image-topic one of {', '.join(pictures or topics)}")
        most = max(self.bag.counts[topic] for topic in pictures)
        complete = [topic for topic in pictures if self.bag.counts[topic] >= 0.9 * most]
        return min(complete, key=lambda topic: (is_rectified(topic), self.bag.kinds[topic] != "Image", topic))

    def _is_depth(self, topic: str) -> bool:
        if "depth" not in topic.lower():
            return False
        # The name alone is not enough: /depth_camera/image_raw is often the colour picture.
        first = self.bag.first(topic)
        return bool(re.search("16UC1|32FC1|mono16|compressedDepth", first.format if hasattr(first, "format") else first.encoding))

    @cached_property
    def camera(self) -> Camera:  # type: ignore[override]
        rectified = is_rectified(self.image_topic)
        if self._options.calibration:
            return read_calibration(Path(self._options.calibration), rectified, self._options.camera_name or self.image_topic)
        topic = self._choose_info_topic()
        # Some drivers publish zeros until they have loaded their calibration.
        info = next((info for info in self.bag.messages(topic) if info.k.any()), None) or self.bag.first(topic)
        try:
            return camera_from_info(info, rectified)
        except PosefusionError as error:
            raise PosefusionError(f"{self.path}, {topic}: {error} (--calibration)") from None

    def _choose_info_topic(self) -> str:
        if self._options.camera_info_topic:
            return self.bag.chosen("--camera-info-topic", self._options.camera_info_topic, "CameraInfo")
        topics = self.bag.topics("CameraInfo")
        if not topics:
            raise PosefusionError(f"{self.path} has no calibration; record the camera's CameraInfo topic, or give --calibration")
        stream = self.image_topic.removesuffix("/compressed")
        for beside in (f"{stream}/camera_info", f"{stream.rpartition('/')[0]}/camera_info"):
            if beside in topics:
                return beside
        same_frame = [topic for topic in topics if self.bag.first(topic).header.frame_id == self.image_frame]
        if len(same_frame) != 1:
            raise PosefusionError(
                f"{self.path}: no CameraInfo clearly belongs to {self.image_topic}; "
                f"give --camera-info-topic one of {', '.join(topics)}, or give --calibration"
            )
        return same_frame[0]
