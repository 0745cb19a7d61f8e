"""Feeds rviz. Each display takes its inputs only while someone subscribes to it."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from nav_msgs.msg import Path
from rclpy.node import Node
from rclpy.publisher import Publisher
from sensor_msgs.msg import Image, PointCloud2
from sensor_msgs_py.point_cloud2 import create_cloud_xyz32

from posefusion_ros.errors import PosefusionError
from posefusion_ros.mapping.site import load_site
from posefusion_ros.nodes import topics
from posefusion_ros.nodes.conversions import header_message
from posefusion_ros.nodes.diagnostics import steady_timer
from posefusion_ros.nodes.displays import DeadReckonedPath, Display, InlierImage, PosePath
from posefusion_ros.nodes.parameters import declare_settings
from posefusion_ros.nodes.running import run_node
from posefusion_ros.settings.nodes import CameraSettings, SiteSettings
from posefusion_ros.settings.robot import VisualizerSettings

REFERENCE_POSE = "reference_pose"
REFRESH_PERIOD = 0.5


class Visualizer(Node):
    def __init__(self) -> None:
        super().__init__("visualizer")
        self._site, settings = declare_settings(self, SiteSettings), declare_settings(self, VisualizerSettings)
        camera, frame = declare_settings(self, CameraSettings), self._site.map_frame
        self._cloud = self.create_publisher(PointCloud2, "visualizer/map_cloud", topics.LATCHED)
        self._cloud_is_due = True
        self._makers: dict[Publisher, Callable[[Publisher], Display]] = {}
        self._displays: dict[Publisher, Display] = {}
        for name, topic in (("absolute", topics.ABSOLUTE_POSE), ("fused", topics.POSE), ("reference", REFERENCE_POSE)):
            self._offer(Path, f"{name}_path", partial(PosePath, self, settings, frame, topic))
        self._offer(Path, "dead_reckoned_path", partial(DeadReckonedPath, self, settings, frame))
        self._offer(Image, "image", partial(InlierImage, self, settings, camera))
        steady_timer(self, REFRESH_PERIOD, self._refresh)

    def _offer(self, message_type: Any, name: str, make_display: Callable[[Publisher], Display]) -> None:
        self._makers[self.create_publisher(message_type, f"visualizer/{name}", topics.RELIABLE)] = make_display

    def _refresh(self) -> None:
        if self._cloud_is_due and self._cloud.get_subscription_count():
            self._cloud_is_due = False
            self._publish_cloud()
        for publisher, make_display in self._makers.items():
            if publisher.get_subscription_count():
                if publisher not in self._displays:
                    self._displays[publisher] = make_display(publisher)
                self._displays[publisher].refresh()
            elif publisher in self._displays:
                self._displays.pop(publisher).close()

    def _publish_cloud(self) -> None:
        try:
            points = load_site(self._site.required_path).points
        except PosefusionError as error:
            self.get_logger().warning(f"no map cloud: {error}")
            return
        self._cloud.publish(create_cloud_xyz32(header_message(0, self._site.map_frame), np.ascontiguousarray(points, np.float32)))


def main() -> int:
    return run_node(Visualizer)


if __name__ == "__main__":
    sys.exit(main())
