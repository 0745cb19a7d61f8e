"""Stands in for AMCL: the fused pose as map to odom and `amcl_pose`, and wheel odometry as camera motion for fusion."""

import math
import sys
from time import monotonic

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from rclpy.lifecycle import LifecycleState, TransitionCallbackReturn
from rclpy.qos import QoSProfile, ReliabilityPolicy
from std_msgs.msg import Empty
from std_srvs import srv

from posefusion_ros.drives.messages import pose_of, stamp_of
from posefusion_ros.drives.stamps import is_stale
from posefusion_ros.errors import PosefusionError
from posefusion_ros.estimates import SECOND, TrackingState
from posefusion_ros.fusion.odometry import WheelOdometry
from posefusion_ros.geometry.pose import Pose
from posefusion_ros.nodes import topics
from posefusion_ros.nodes.conversions import covariance_message, covariance_of, pose_in, stamped_pose_message, state_of
from posefusion_ros.nodes.diagnostics import ERROR, OK, WARN, Diagnostics, Health, delay_ms, steady_timer, why_silent
from posefusion_ros.nodes.managed import ManagedNode
from posefusion_ros.nodes.parameters import declare_settings
from posefusion_ros.nodes.robot_frames import RobotFrames
from posefusion_ros.nodes.running import run_node
from posefusion_ros.robot.correction import Correction
from posefusion_ros.robot.frames import base_covariance, base_pose
from posefusion_ros.robot.meters import Meter
from posefusion_ros.robot.odometry import CameraOdometry
from posefusion_ros.settings.robot import BridgeSettings

ODOM, AMCL_POSE, INITIAL_POSE = "odom", "amcl_pose", "initialpose"
RESEND_PERIOD = 0.05
NO_POSE_STATES = (TrackingState.INITIALIZING, TrackingState.LOST)
ODOM_QOS = QoSProfile(depth=50, reliability=ReliabilityPolicy.BEST_EFFORT)


class RobotBridge(ManagedNode):
    def __init__(self) -> None:
        super().__init__("robot_bridge")
        self._settings = settings = declare_settings(self, BridgeSettings)
        self._frames = RobotFrames(self, settings)
        self._wheels, self._own_odometry = WheelOdometry(settings.max_speed), CameraOdometry(settings.max_speed)
        self._odom_from_base: Pose | None = None
        odometry_at = (lambda _: self._odom_from_base) if settings.publish_odom else self._frames.odometry_at
        self._correction = Correction(settings, odometry_at)
        self._pose_meter, self._wheel_meter = Meter(), Meter()
        self._state: TrackingState | None = None
        self._is_localized = self._is_misfitted = False
        self._stamp = self._clock_offset = 0
        self._arrival = -math.inf

        self._amcl_pose = self.create_publisher(PoseWithCovarianceStamped, AMCL_POSE, topics.LATCHED)
        self._wheel_poses = self.create_publisher(PoseStamped, topics.WHEEL_POSE, topics.RELIABLE)
        self._hints = self.create_publisher(PoseStamped, topics.POSE_HINT, topics.RELIABLE)
        self._relocalize = self.create_publisher(Empty, topics.RELOCALIZE, topics.RELIABLE)
        self.create_subscription(DiagnosticArray, topics.STATE, self._on_state, topics.LATCHED)
        self.create_subscription(Odometry, ODOM, self._on_odometry, ODOM_QOS)
        self.create_subscription(PoseWithCovarianceStamped, topics.POSE_COVARIANCE, self._on_pose, topics.BEST_EFFORT)
        self.create_subscription(PoseWithCovarianceStamped, INITIAL_POSE, self._on_initial_pose, topics.RELIABLE)
        self.create_service(srv.Empty, "reinitialize_global_localization", self._on_reinitialize)
        steady_timer(self, RESEND_PERIOD, self._send_correction)
        Diagnostics(self, self._health)
        if settings.autostart:
            self.start()

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._withdraw()
        return super().on_deactivate(state)

    def _on_state(self, message: DiagnosticArray) -> None:
        self._state = state_of(message)
        if self._state in NO_POSE_STATES:
            self._withdraw()

    def _on_pose(self, message: PoseWithCovarianceStamped) -> None:
        now, stamp = monotonic(), stamp_of(message)
        if not self.is_active or self._state in NO_POSE_STATES or is_stale(stamp, self._stamp):
            return
        if stamp < self._stamp:
            self._withdraw()
        try:
            map_from_base = self._publish_base_pose(stamp, message)
        except PosefusionError as error:
            self._pose_meter.refuse(now, f"{self.resolve_topic_name(topics.POSE_COVARIANCE)}: {error}")
            return
        self._pose_meter.note(now, delay_ms=delay_ms(self, stamp))
        self._is_localized, self._stamp, self._arrival = True, stamp, now
        self._clock_offset = stamp - self.get_clock().now().nanoseconds
        self._frames.follow_time(stamp)
        settings = self._settings
        if settings.publish_odom:
            self._odom_from_base = self._own_odometry.advance(stamp, map_from_base)
            self._frames.send(stamp, settings.odom_frame_id, settings.base_frame_id, self._odom_from_base)
        self._correction.add(stamp, map_from_base, now)

    def _publish_base_pose(self, stamp: int, message: PoseWithCovarianceStamped) -> Pose:
        settings = self._settings
        map_from_camera = pose_in(settings.global_frame_id, message)
        covariance = covariance_of(message, map_from_camera)
        mounting = self._frames.mounting(settings.base_frame_id, stamp)
        # A mounting that does not fit the poses would also turn the wheels' motion the wrong way.
        self._is_misfitted = True
        map_from_base = base_pose(map_from_camera, mounting, settings.planar)
        self._is_misfitted = False
        covariance = np.zeros((6, 6)) if covariance is None else base_covariance(covariance, mounting, settings.planar)
        stamped = stamped_pose_message(stamp, settings.global_frame_id, map_from_base)
        self._amcl_pose.publish(covariance_message(stamped, map_from_base, covariance))
        return map_from_base

    def _send_correction(self) -> None:
        now, settings = monotonic(), self._settings
        if now - self._arrival > settings.pose_timeout:
            self._withdraw()
        map_from_odom = self._correction.map_from_odom(now)
        if map_from_odom is not None and settings.tf_broadcast:
            # The images' clock, run on since the last pose: right for a replayed bag too, and a late pose looks as old as it is.
            present = self.get_clock().now().nanoseconds + self._clock_offset
            present = min(max(present, self._stamp), self._stamp + round(settings.pose_timeout * SECOND))
            expiry = present + round(settings.transform_tolerance * SECOND)
            self._frames.send(expiry, settings.global_frame_id, settings.odom_frame_id, map_from_odom)

    def _withdraw(self) -> None:
        if self._is_localized:
            self._is_localized = False
            self._correction.clear()
            self._own_odometry.interrupt()
            # A latched pose can only be taken back with its publisher.
            self.destroy_publisher(self._amcl_pose)
            self._amcl_pose = self.create_publisher(PoseWithCovarianceStamped, AMCL_POSE, topics.LATCHED)

    def _on_odometry(self, message: Odometry) -> None:
        now, stamp, epochs = monotonic(), stamp_of(message), self._wheels.epochs
        try:
            mounting = self._frames.mounting(message.child_frame_id.lstrip("/") or self._settings.base_frame_id)
            motion = self._wheels.advance(stamp, pose_of(message), mounting)
        except PosefusionError as error:
            self._wheel_meter.refuse(now, f"{self.resolve_topic_name(ODOM)}: {error}")
            return
        self._wheel_meter.note(now)
        if self._wheels.epochs > epochs:
            self._frames.follow_time(stamp)
        if motion and not self._is_misfitted:
            self._wheel_poses.publish(stamped_pose_message(stamp, motion.epoch, motion.epoch_from_camera))

    def _on_initial_pose(self, message: PoseWithCovarianceStamped) -> None:
        frame = self._settings.global_frame_id
        try:
            map_from_camera = pose_in(frame, message) @ self._frames.mounting(self._settings.base_frame_id)
        except PosefusionError as error:
            self.get_logger().warning(f"{self.resolve_topic_name(INITIAL_POSE)} is ignored: {error}")
            return
        self._hints.publish(stamped_pose_message(stamp_of(message), frame, map_from_camera))

    def _on_reinitialize(self, _: srv.Empty.Request, response: srv.Empty.Response) -> srv.Empty.Response:
        self._relocalize.publish(Empty())
        return response

    def _health(self) -> Health:
        now = monotonic()
        values = {
            "state": self._state.value if self._state else "unknown",
            "rate_hz": self._pose_meter.rate(now),
            **self._pose_meter.medians(now),
            "odom_hz": self._wheel_meter.rate(now),
            "odom_epochs": self._wheels.epochs,
            "refused_inputs": self._pose_meter.refused + self._wheel_meter.refused,
        }
        if not self.is_active:
            return Health(WARN, "inactive: waiting for the lifecycle manager, as autostart is off or it was deactivated", values)
        return Health(*(self._judge_poses(now) if self._is_localized else self._why_no_pose(now)), values)

    def _why_no_pose(self, now: float) -> tuple[bytes, str]:
        level = ERROR if self._stamp else WARN
        if refusal := self._pose_meter.recent_refusal(now):
            return ERROR, refusal
        if self._state == TrackingState.LOST:
            return ERROR, "lost: no pose or transform goes out"
        if self._state == TrackingState.INITIALIZING and self.count_publishers(self.resolve_topic_name(topics.STATE)):
            return level, "initializing: waiting for a fix in the map"
        return ERROR, "no pose from fusion: " + why_silent(
            self, topics.POSE_COVARIANCE, PoseWithCovarianceStamped, topics.BEST_EFFORT
        )

    def _judge_poses(self, now: float) -> tuple[bytes, str]:
        if self._settings.tf_broadcast and self._correction.map_from_odom(now) is None:
            return ERROR, self._frames.why_no_odometry()
        if rivals := self._frames.rivals():
            return ERROR, f"another node also publishes {rivals[0]}; stop it, or turn off tf_broadcast or publish_odom"
        if refusal := self._pose_meter.recent_refusal(now) or self._wheel_meter.recent_refusal(now):
            return WARN, refusal
        level, state = (WARN, "coasting") if self._state == TrackingState.COASTING else (OK, "tracking")
        if self._wheel_meter.rate(now) or self._settings.publish_odom:
            return level, state
        return WARN if self._wheels.epochs else level, f"{state} without wheels: {why_silent(self, ODOM, Odometry, ODOM_QOS)}"


def main() -> int:
    return run_node(RobotBridge)


if __name__ == "__main__":
    sys.exit(main())
