"""The camera's accumulated motion, from optical flow."""

import sys

from rclpy.node import Node
from std_msgs.msg import Header

from posefusion_ros.nodes import topics
from posefusion_ros.nodes.camera_feed import CameraFeed
from posefusion_ros.nodes.diagnostics import Diagnostics
from posefusion_ros.nodes.parameters import declare_settings
from posefusion_ros.nodes.publishing import PosePublisher
from posefusion_ros.nodes.running import run_node
from posefusion_ros.settings import RelativeSettings
from posefusion_ros.settings.nodes import SiteSettings
from posefusion_ros.vision.flow import Flow


class RelativePose(Node):
    def __init__(self) -> None:
        super().__init__("relative_pose")
        settings, site = declare_settings(self, RelativeSettings), declare_settings(self, SiteSettings)
        # torch takes seconds to load: discovery runs meanwhile, and Ctrl-C is already handled.
        from posefusion_ros.relative.estimator import RelativeEstimator

        self._estimator = RelativeEstimator(settings, site.path)
        self._poses = PosePublisher(self, topics.RELATIVE_POSE, topics.RELATIVE_COVARIANCE)
        Diagnostics(self, CameraFeed(self, self._on_flow).health)

    def _on_flow(self, flow: Flow, _: Header) -> dict[str, float]:
        motion = self._estimator.advance(flow)
        self._poses.publish(motion.stamp, motion.epoch, motion.epoch_from_camera, motion.covariance)
        return {}


def main() -> int:
    return run_node(RelativePose)


if __name__ == "__main__":
    sys.exit(main())
