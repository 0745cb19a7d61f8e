"""From `image` and `camera_info` to optical flow, for both camera nodes."""

from collections.abc import Callable, Mapping
from pathlib import Path
from time import monotonic
from typing import Any

from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from posefusion_ros.drives.calibration import read_calibration
from posefusion_ros.drives.drive import Frame
from posefusion_ros.drives.images import SensorDepth
from posefusion_ros.drives.messages import camera_from_info, grey_image, is_rectified, stamp_of
from posefusion_ros.errors import PosefusionError
from posefusion_ros.geometry.camera import Camera
from posefusion_ros.live.meters import Meter
from posefusion_ros.live.stamps import StampGate
from posefusion_ros.nodes import topics
from posefusion_ros.nodes.diagnostics import ERROR, OK, WARN, Health, delay_ms, steady_timer
from posefusion_ros.nodes.matching import MatchedSubscription
from posefusion_ros.nodes.parameters import declare_settings
from posefusion_ros.relative.flow import Flow, FlowTracker
from posefusion_ros.settings.nodes import CameraSettings

MATCH_PERIOD = 0.25


def image_sources(node: Node, transport: str) -> list[tuple[str, type]]:
    """Where images may come from, best first. `image` may itself be remapped to a compressed topic."""
    beside = f"{node.resolve_topic_name(topics.IMAGE)}/compressed"
    raw: list[tuple[str, type]] = [(topics.IMAGE, Image)]
    compressed: list[tuple[str, type]] = [(beside, CompressedImage), (topics.IMAGE, CompressedImage)]
    return {"raw": raw, "compressed": compressed, "auto": raw + compressed}[transport]


class CameraFeed:
    """Calls `on_flow` with the flow and the image's header for each usable frame. The figures it returns go to diagnostics."""

    def __init__(self, node: Node, on_flow: Callable[[Flow, Any], Mapping[str, float]], backlog: int = 1) -> None:
        self._node, self._on_flow = node, on_flow
        settings = declare_settings(node, CameraSettings)
        self._gate, self._depth, self._meter = StampGate(), SensorDepth(), Meter()
        self._camera: Camera | None = None
        self._tracker: FlowTracker | None = None
        self._info: MatchedSubscription | None = None
        self._info_fault = ""
        self._rectified = is_rectified(node.resolve_topic_name(topics.IMAGE))
        if settings.calibration:
            self._calibrate(read_calibration(Path(settings.calibration).expanduser(), self._rectified))
        else:
            self._info = MatchedSubscription(node, [(topics.CAMERA_INFO, CameraInfo)], self._on_info, take_latched=True)
        self._images = MatchedSubscription(node, image_sources(node, settings.image_transport), self._on_image, depth=backlog)
        steady_timer(node, MATCH_PERIOD, self._match)

    def health(self) -> Health:
        now, meter = monotonic(), self._meter
        rate, refusal = meter.rate(now), meter.recent_refusal(now)
        values = {"rate_hz": rate, **meter.medians(now), "dropped_frames": meter.missed, "refused_frames": meter.refused}
        if refusal:
            return Health(WARN if rate else ERROR, f"{self._node.resolve_topic_name(self._images.topic)}: {refusal}", values)
        if not rate:
            hint = "" if self._images.is_reliable else "; a best-effort camera may need the DDS profile fastdds.xml"
            return Health(ERROR, self._images.why_silent() + hint, values)
        return Health(OK, "running", values)

    def _match(self) -> None:
        self._images.match()
        if self._info:
            self._info.match()

    def _calibrate(self, camera: Camera) -> None:
        if camera != self._camera:
            self._camera, self._tracker = camera, FlowTracker(camera)

    def _on_info(self, message: CameraInfo) -> None:
        try:
            self._calibrate(camera_from_info(message, self._rectified))
        except PosefusionError as error:
            self._info_fault = str(error)

    def _on_image(self, message: Image | CompressedImage) -> None:
        arrival, stamp = monotonic(), stamp_of(message)
        try:
            flow = self._track(stamp, message)
        except PosefusionError as error:
            self._meter.refuse(arrival, str(error))
            return
        figures = self._on_flow(flow, message.header)
        self._meter.note(arrival, delay_ms=delay_ms(self._node, stamp), work_ms=1e3 * (monotonic() - arrival), **figures)

    def _track(self, stamp: int, message: Image | CompressedImage) -> Flow:
        self._gate.admit(stamp)
        self._meter.note_stamp(stamp)
        if self._tracker is None:
            assert self._info
            raise PosefusionError(f"no CameraInfo: {self._info_fault or self._info.why_silent()}")
        flow = self._tracker.track(Frame(stamp, grey_image(message, self._depth)))
        if flow is None:
            raise PosefusionError("the image does not change; check that the camera is neither frozen nor covered")
        return flow
