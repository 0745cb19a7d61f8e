"""The visualizer's displays. One exists only while its topic has a subscriber, and holds its own subscriptions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from cv_bridge import CvBridge
from geometry_msgs.msg import PolygonStamped, PoseStamped
from nav_msgs.msg import Path
from rclpy.node import Node
from rclpy.publisher import Publisher

from posefusion_ros.drives.images import SensorDepth
from posefusion_ros.drives.messages import grey_image, pose_of, stamp_of
from posefusion_ros.errors import PosefusionError
from posefusion_ros.estimates import Motion
from posefusion_ros.geometry.camera import Camera, Rectifier
from posefusion_ros.geometry.pose import Pose
from posefusion_ros.nodes import topics
from posefusion_ros.nodes.camera_input import CameraInput
from posefusion_ros.nodes.conversions import header_message, pixels_of, pose_in, stamped_pose_message
from posefusion_ros.nodes.diagnostics import steady_timer
from posefusion_ros.robot.drawing import DeadReckoning, Recent, Trail, draw_inliers
from posefusion_ros.settings.nodes import CameraSettings
from posefusion_ros.settings.robot import VisualizerSettings

PAIRED_POSES, PAIRED_IMAGES = 64, 6
WARNING_PERIOD = 10.0


class Display:
    def __init__(self, node: Node, publisher: Publisher) -> None:
        self._node, self._publisher = node, publisher
        self._closers: list[Callable[[], object]] = []

    def refresh(self) -> None:
        raise NotImplementedError

    def close(self) -> None:
        for close in self._closers:
            close()

    def _listen(self, message_type: type, topic: str, callback: Callable[[Any], None]) -> None:
        subscription = self._node.create_subscription(message_type, topic, self._guarded(callback), topics.BEST_EFFORT)
        self._closers.append(partial(self._node.destroy_subscription, subscription))

    def _guarded(self, callback: Callable[..., None]) -> Callable[..., None]:
        def call(*message: Any) -> None:
            try:
                callback(*message)
            except PosefusionError as error:
                self._node.get_logger().warning(f"{self._publisher.topic_name}: {error}", throttle_duration_sec=WARNING_PERIOD)

        return call


class PosePath(Display):
    def __init__(self, node: Node, settings: VisualizerSettings, frame: str, topic: str, publisher: Publisher) -> None:
        super().__init__(node, publisher)
        self._frame = frame
        self._trail = Trail(settings, lambda stamp, pose: stamped_pose_message(stamp, frame, pose))
        self._listen(PoseStamped, topic, lambda message: self._on_pose(stamp_of(message), pose_in(frame, message)))

    def refresh(self) -> None:
        self._publisher.publish(Path(header=header_message(0, self._frame), poses=list(self._trail.marks)))

    def _on_pose(self, stamp: int, pose: Pose) -> None:
        self._trail.add(stamp, pose)


class DeadReckonedPath(PosePath):
    def __init__(self, node: Node, settings: VisualizerSettings, frame: str, publisher: Publisher) -> None:
        super().__init__(node, settings, frame, topics.POSE, publisher)
        self._reckoning = DeadReckoning(settings.path_spacing)
        self._motions: Recent[Motion] = Recent(PAIRED_POSES)
        self._fused: Recent[Pose] = Recent(PAIRED_POSES)
        self._listen(PoseStamped, topics.RELATIVE_POSE, self._on_motion)

    def _on_pose(self, stamp: int, pose: Pose) -> None:
        self._fused.add(stamp, pose)
        self._pair(stamp)

    def _on_motion(self, message: PoseStamped) -> None:
        stamp = stamp_of(message)
        self._motions.add(stamp, Motion(stamp, message.header.frame_id, pose_of(message)))
        self._pair(stamp)

    def _pair(self, stamp: int) -> None:
        if stamp in self._motions and stamp in self._fused:
            motion = self._motions.pop(stamp)
            if motion.epoch != self._reckoning.epoch:
                self._trail.marks.clear()
            self._trail.add(stamp, self._reckoning.advance(motion, self._fused.pop(stamp)))


class InlierImage(Display):
    """Images wait undecoded, and only the one that is drawn is decoded."""

    def __init__(self, node: Node, settings: VisualizerSettings, camera: CameraSettings, publisher: Publisher) -> None:
        super().__init__(node, publisher)
        self._bridge, self._depth = CvBridge(), SensorDepth()
        self._rectify: Rectifier | None = None
        self._images: Recent[Any] = Recent(PAIRED_IMAGES)
        self._inliers: Recent[PolygonStamped] = Recent(PAIRED_IMAGES)
        self._input = CameraInput(node, camera, self._on_camera, lambda message: self._images.add(stamp_of(message), message))
        self._listen(PolygonStamped, topics.INLIER_PIXELS, lambda message: self._inliers.add(stamp_of(message), message))
        timer = steady_timer(node, 1 / settings.image_rate, self._guarded(self._draw))
        self._closers += [partial(node.destroy_timer, timer), self._input.close]

    def refresh(self) -> None:
        self._input.match()

    def _on_camera(self, camera: Camera) -> None:
        self._rectify = Rectifier(camera)

    def _draw(self) -> None:
        waiting = list(self._images)
        with_inliers = [stamp for stamp in waiting if stamp in self._inliers]
        # The newest image's inliers may still be on their way.
        candidates = with_inliers or waiting[:-1]
        if not candidates or self._rectify is None:
            return
        stamp = candidates[-1]
        *_, image = (self._images.pop(each) for each in waiting[: waiting.index(stamp) + 1])
        pixels = pixels_of(self._inliers.pop(stamp)) if with_inliers else np.empty((0, 2))
        message = self._bridge.cv2_to_imgmsg(draw_inliers(self._rectify(grey_image(image, self._depth)), pixels))
        # Naming the encoding in the call above would load cv_bridge's compiled part, which NumPy 2 breaks.
        message.header, message.encoding = image.header, "bgr8"
        self._publisher.publish(message)
