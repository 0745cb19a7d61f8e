"""A camera's images and its calibration, for every node that reads them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from posefusion_ros.drives.calibration import read_calibration
from posefusion_ros.drives.messages import camera_from_info, is_rectified
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.camera import Camera
from posefusion_ros.nodes import topics
from posefusion_ros.nodes.matching import MatchedSubscription
from posefusion_ros.settings.nodes import CameraSettings


class CameraInput:
    """Calls `on_camera` whenever the calibration changes, and `on_image` with each message. Call `match` a few times a second."""

    def __init__(
        self,
        node: Node,
        settings: CameraSettings,
        on_camera: Callable[[Camera], None],
        on_image: Callable[[Any], None],
        backlog: int = 1,
    ) -> None:
        self._on_camera, self._rectified = on_camera, is_rectified(node.resolve_topic_name(topics.IMAGE))
        self._camera: Camera | None = None
        self._info_fault = ""
        self._subscriptions = []
        if settings.calibration:
            on_camera(read_calibration(Path(settings.calibration).expanduser(), self._rectified))
        else:
            self._info = MatchedSubscription(node, [(topics.CAMERA_INFO, CameraInfo)], self._on_info, take_latched=True)
            self._subscriptions.append(self._info)
        self.images = MatchedSubscription(node, _image_sources(node, settings.image_transport), on_image, depth=backlog)
        self._subscriptions.append(self.images)

    def match(self) -> None:
        for subscription in self._subscriptions:
            subscription.match()

    def close(self) -> None:
        for subscription in self._subscriptions:
            subscription.close()

    def why_uncalibrated(self) -> str:
        return f"no CameraInfo: {self._info_fault or self._info.why_silent()}"

    def _on_info(self, message: CameraInfo) -> None:
        try:
            camera = camera_from_info(message, self._rectified)
        except PosefusionError as error:
            self._info_fault = str(error)
            return
        if camera != self._camera:
            self._camera = camera
            self._on_camera(camera)


def _image_sources(node: Node, transport: str) -> list[tuple[str, type]]:
    """Where images may come from, best first. `image` may itself be remapped to a compressed topic."""
    beside = f"{node.resolve_topic_name(topics.IMAGE)}/compressed"
    raw: list[tuple[str, type]] = [(topics.IMAGE, Image)]
    compressed: list[tuple[str, type]] = [(beside, CompressedImage), (topics.IMAGE, CompressedImage)]
    return {"raw": raw, "compressed": compressed, "auto": raw + compressed}[transport]
