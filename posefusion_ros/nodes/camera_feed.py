"""From `image` and `camera_info` to optical flow, for both camera nodes."""

from collections.abc import Callable, Mapping
from time import monotonic
from typing import Any

from rclpy.node import Node
from sensor_msgs.msg import CompressedImage, Image

from posefusion_ros.drives.drive import Frame
from posefusion_ros.drives.images import SensorDepth
from posefusion_ros.drives.messages import grey_image, stamp_of
from posefusion_ros.drives.stamps import StampGate
from posefusion_ros.errors import PosefusionError
from posefusion_ros.estimates import Reason
from posefusion_ros.geometry.camera import Camera
from posefusion_ros.nodes.camera_input import CameraInput
from posefusion_ros.nodes.diagnostics import ERROR, OK, WARN, Health, delay_ms, steady_timer
from posefusion_ros.nodes.parameters import declare_settings
from posefusion_ros.robot.meters import Meter
from posefusion_ros.settings.nodes import CameraSettings
from posefusion_ros.vision.flow import Flow, FlowTracker

MATCH_PERIOD = 0.25


class CameraFeed:
    """Calls `on_flow` with the flow and the image's header for each usable frame. The figures it returns go to diagnostics.

    `on_refused` gets the stamp of a frame that is frozen, or has no calibration that fits it, and that reason.
    """

    def __init__(
        self,
        node: Node,
        on_flow: Callable[[Flow, Any], Mapping[str, float]],
        backlog: int = 1,
        on_refused: Callable[[int, Reason], None] = lambda *_: None,
    ) -> None:
        self._node, self._on_flow, self._on_refused = node, on_flow, on_refused
        self._gate, self._depth, self._meter = StampGate(), SensorDepth(), Meter()
        self.camera: Camera | None = None
        self._tracker: FlowTracker | None = None
        self._input = CameraInput(node, declare_settings(node, CameraSettings), self._on_camera, self._on_image, backlog)
        steady_timer(node, MATCH_PERIOD, self._input.match)

    def health(self) -> Health:
        now, meter, images = monotonic(), self._meter, self._input.images
        rate, refusal = meter.rate(now), meter.recent_refusal(now)
        values = {"rate_hz": rate, **meter.medians(now), "dropped_frames": meter.missed, "refused_frames": meter.refused}
        if refusal:
            return Health(WARN if rate else ERROR, f"{self._node.resolve_topic_name(images.topic)}: {refusal}", values)
        if not rate:
            hint = "" if images.is_reliable else "; a best-effort camera may need the DDS profile fastdds.xml"
            return Health(ERROR, images.why_silent() + hint, values)
        return Health(OK, "running", values)

    def _on_camera(self, camera: Camera) -> None:
        self.camera, self._tracker = camera, FlowTracker(camera)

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
        frame = Frame(stamp, grey_image(message, self._depth))
        try:
            if self._tracker is None:
                raise PosefusionError(self._input.why_uncalibrated())
            flow = self._tracker.track(frame)
        except PosefusionError:
            self._on_refused(stamp, Reason.CALIBRATION)
            raise
        if flow is None:
            self._on_refused(stamp, Reason.FROZEN)
            raise PosefusionError("the image does not change; check that the camera is neither frozen nor covered")
        return flow
