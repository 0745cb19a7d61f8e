"""The camera's pose in the map, from each image."""

import sys
from dataclasses import replace
from pathlib import Path

from geometry_msgs.msg import PolygonStamped, PoseStamped
from rclpy.node import Node
from std_msgs.msg import Empty, Header
from std_srvs.srv import Trigger

from posefusion_ros.absolute.methods import load_localizer, warm_up
from posefusion_ros.drives.calibration import write_calibration
from posefusion_ros.errors import PosefusionError
from posefusion_ros.estimates import Reason
from posefusion_ros.files import staged
from posefusion_ros.nodes import topics
from posefusion_ros.nodes.camera_feed import CameraFeed
from posefusion_ros.nodes.conversions import no_fix_message, pixels_message, pose_in
from posefusion_ros.nodes.diagnostics import OK, WARN, Diagnostics, Health
from posefusion_ros.nodes.parameters import declare_settings
from posefusion_ros.nodes.publishing import PosePublisher
from posefusion_ros.nodes.running import run_node
from posefusion_ros.settings import AbsoluteSettings
from posefusion_ros.settings.nodes import LensSettings, SiteSettings
from posefusion_ros.vision.flow import Flow


class AbsolutePose(Node):
    def __init__(self) -> None:
        super().__init__("absolute_pose")
        site = declare_settings(self, SiteSettings)
        self._map_frame = site.map_frame
        settings = declare_settings(self, AbsoluteSettings)
        self._localizer = load_localizer(site.required_path, settings)
        warm_up(self._localizer)
        self._poses = PosePublisher(self, topics.ABSOLUTE_POSE, topics.ABSOLUTE_COVARIANCE)
        self._no_fix = self.create_publisher(Header, topics.NO_FIX, topics.RELIABLE)
        self._inliers = self.create_publisher(PolygonStamped, topics.INLIER_PIXELS, topics.RELIABLE)
        self.create_subscription(PoseStamped, topics.POSE_HINT, self._on_hint, topics.RELIABLE)
        self.create_subscription(Empty, topics.RELOCALIZE, self._on_relocalize, topics.RELIABLE)
        self._calibration_out = declare_settings(self, LensSettings).calibration_out
        self.create_service(Trigger, topics.SAVE_CALIBRATION, self._on_save)
        self._reason: Reason | None = None
        # The search after a jump takes about two periods, and tracking catches up at once. APR may be steadily slow.
        self._feed = CameraFeed(self, self._on_flow, backlog=2 if settings.absolute == "sfm" else 1, on_refused=self._say_no_fix)
        Diagnostics(self, self._health)

    def _on_flow(self, flow: Flow, header: Header) -> dict[str, float]:
        fix = self._localizer.locate(flow)
        if fix is None:
            self._say_no_fix(flow.stamp, self._localizer.reason or Reason.UNMAPPED)
            return {"inliers": 0}
        self._reason = None
        self._poses.publish(fix.stamp, self._map_frame, fix.map_from_camera, fix.covariance)
        if self._inliers.get_subscription_count():
            self._inliers.publish(pixels_message(fix.stamp, header.frame_id, fix.inliers))
        return {"inliers": len(fix.inliers)}

    def _say_no_fix(self, stamp: int, reason: Reason) -> None:
        self._reason = reason
        self._no_fix.publish(no_fix_message(stamp, reason))

    def _on_hint(self, message: PoseStamped) -> None:
        try:
            self._localizer.suggest(pose_in(self._map_frame, message))
        except PosefusionError as error:
            self.get_logger().warning(f"{self.resolve_topic_name(topics.POSE_HINT)}: {error}")

    def _on_relocalize(self, _: Empty) -> None:
        self._localizer.forget()

    def _on_save(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        try:
            if not (self._calibration_out and self._feed.camera):
                raise PosefusionError("there is nothing to save to, or no camera yet; start the node with calibration_out set")
            with staged(Path(self._calibration_out).expanduser()) as draft:
                write_calibration(draft, self._localizer.lens.calibration(self._feed.camera))
            response.success, response.message = True, f"wrote {self._calibration_out}"
        except (PosefusionError, OSError) as error:
            response.message = str(error)
        return response

    def _health(self) -> Health:
        health, reason = self._feed.health(), self._reason
        health = replace(health, values={**health.values, **self._localizer.describe(), "reason": reason.value if reason else ""})
        if health.level == OK and reason and not health.values.get("inliers"):
            return replace(health, level=WARN, message=f"no fix: {reason.value}: {reason.explanation}")
        return health


def main() -> int:
    return run_node(AbsolutePose)


if __name__ == "__main__":
    sys.exit(main())
