"""A pose topic together with its covariance topic."""

import numpy as np
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped
from rclpy.node import Node

from posefusion_ros.geometry.pose import Array, Pose
from posefusion_ros.nodes import topics
from posefusion_ros.nodes.conversions import covariance_message, stamped_pose_message


class PosePublisher:
    def __init__(self, node: Node, topic: str, covariance_topic: str) -> None:
        self._poses = node.create_publisher(PoseStamped, topic, topics.RELIABLE)
        self._covariances = node.create_publisher(PoseWithCovarianceStamped, covariance_topic, topics.RELIABLE)

    def publish(self, stamp: int, frame: str, pose: Pose, covariance: Array | None) -> None:
        """An unknown covariance goes out as zeros, so that nobody waits for it."""
        message = stamped_pose_message(stamp, frame, pose)
        if self._covariances.get_subscription_count():
            self._covariances.publish(covariance_message(message, pose, np.zeros((6, 6)) if covariance is None else covariance))
        self._poses.publish(message)
