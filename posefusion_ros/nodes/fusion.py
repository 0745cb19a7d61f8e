"""The camera's pose in the map, fused from absolute poses, relative motion and wheel odometry."""

import sys
from collections import defaultdict
from collections.abc import Callable
from time import monotonic
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped
from rclpy.node import Node
from std_msgs.msg import Empty, Header

from posefusion_ros.drives.messages import pose_of, stamp_of
from posefusion_ros.errors import PosefusionError
from posefusion_ros.estimates import SECOND, Fix, Motion, Reason, TrackingState
from posefusion_ros.geometry.pose import Array, Pose
from posefusion_ros.nodes import topics
from posefusion_ros.nodes.conversions import STATE_LEVELS, covariance_of, no_fix_of, pose_in, state_message
from posefusion_ros.nodes.diagnostics import WARN, Diagnostics, Health, delay_ms, steady_timer, why_silent
from posefusion_ros.nodes.parameters import declare_settings
from posefusion_ros.nodes.publishing import PosePublisher
from posefusion_ros.nodes.running import run_node
from posefusion_ros.robot.live_fusion import LiveFusion
from posefusion_ros.robot.meters import Meter
from posefusion_ros.settings import FusionSettings
from posefusion_ros.settings.nodes import PairingSettings, SiteSettings

IDLE_PERIOD = 0.1


class FusionNode(Node):
    def __init__(self) -> None:
        super().__init__("fusion")
        settings, site = declare_settings(self, FusionSettings), declare_settings(self, SiteSettings)
        pairing = declare_settings(self, PairingSettings)
        # torch takes seconds to load: discovery runs meanwhile, and Ctrl-C is already handled.
        from posefusion_ros.fusion.estimator import Fusion

        self._live = LiveFusion(Fusion(settings, site.path), pairing, settings.max_coast_time)
        self._map_frame = site.map_frame
        self._meters: defaultdict[str, Meter] = defaultdict(Meter)
        self._said: tuple[TrackingState, Reason | None] | None = None
        self._poses = PosePublisher(self, topics.POSE, topics.POSE_COVARIANCE)
        self._states = self.create_publisher(DiagnosticArray, topics.STATE, topics.LATCHED)
        self._listen(topics.WHEEL_POSE, PoseStamped, self._on_wheels)
        self._listen(topics.ABSOLUTE_COVARIANCE, PoseWithCovarianceStamped, self._on_absolute)
        self._listen(topics.RELATIVE_COVARIANCE, PoseWithCovarianceStamped, self._on_relative)
        self._listen(topics.ABSOLUTE_POSE, PoseStamped, self._on_absolute)
        self._listen(topics.RELATIVE_POSE, PoseStamped, self._on_relative)
        self._listen(topics.NO_FIX, Header, self._on_no_fix)
        self.create_subscription(Empty, topics.RELOCALIZE, self._on_relocalize, topics.RELIABLE)
        self._alarm = steady_timer(self, IDLE_PERIOD, self._advance)
        Diagnostics(self, self._health)
        self._advance()

    def _listen(self, topic: str, message_type: type, take: Callable[[Any, float], None]) -> None:
        meter = self._meters[topic]

        def on_message(message: Any) -> None:
            now = monotonic()
            try:
                take(message, now)
                meter.note(now)
            except PosefusionError as error:
                meter.refuse(now, f"{self.resolve_topic_name(topic)}: {error}")
            self._advance()

        self.create_subscription(message_type, topic, on_message, topics.BEST_EFFORT)

    def _on_absolute(self, message: PoseStamped | PoseWithCovarianceStamped, now: float) -> None:
        pose = pose_in(self._map_frame, message)
        self._live.add(Fix(stamp_of(message), pose, _covariance(message, pose)), now, isinstance(message, PoseStamped))

    def _on_relative(self, message: PoseStamped | PoseWithCovarianceStamped, now: float) -> None:
        self._live.add(_motion(message), now, isinstance(message, PoseStamped))

    def _on_wheels(self, message: PoseStamped, now: float) -> None:
        self._live.add_wheels(_motion(message), now)

    def _on_no_fix(self, header: Header, now: float) -> None:
        stamp, reason = no_fix_of(header)
        self._live.add_no_fix(stamp, now, reason)

    def _on_relocalize(self, _: Empty) -> None:
        self._live.relocalize()
        self._advance()

    def _advance(self) -> None:
        now = monotonic()
        fixes = self._live.advance(now)
        if (self._live.state, self._live.reason) != self._said:
            self._said = self._live.state, self._live.reason
            self._states.publish(state_message(self._live.stamp, *self._said))
        for fix in fixes:
            self._poses.publish(fix.stamp, self._map_frame, fix.map_from_camera, fix.covariance)
            assert fix.covariance is not None
            spread = float(fix.covariance[:3, :3].trace()) ** 0.5
            self._meters[topics.POSE].note(now, delay_ms=delay_ms(self, fix.stamp), position_sigma_m=spread)
        deadline = self._live.next_deadline()
        wait = IDLE_PERIOD if deadline is None else max(deadline - monotonic(), 1e-4)
        self._alarm.timer_period_ns = int(wait * SECOND)
        self._alarm.reset()

    def _health(self) -> Health:
        now, state, meters = monotonic(), self._live.state, self._meters
        reason, transition = self._live.reason, self._live.transition
        values = {
            "state": state.value,
            "reason": reason.value if reason else "",
            "transition": transition.value if transition else "",
            "rate_hz": meters[topics.POSE].rate(now),
            **meters[topics.POSE].medians(now),
            **{
                f"{topic}_hz": meters[topic].rate(now)
                for topic in (topics.ABSOLUTE_POSE, topics.RELATIVE_POSE, topics.WHEEL_POSE)
            },
            "late_inputs": self._live.late_inputs,
            "refused_inputs": sum(meter.refused for meter in meters.values()),
        }
        faults = [refusal for meter in meters.values() if (refusal := meter.recent_refusal(now))]
        for topic in (topics.ABSOLUTE_POSE, topics.RELATIVE_POSE):
            if meters[topic].rate(now) or meters[topic].recent_refusal(now):
                continue
            if not (topic == topics.ABSOLUTE_POSE and meters[topics.NO_FIX].rate(now)):
                faults.append(why_silent(self, topic, PoseStamped, topics.BEST_EFFORT))
        if reason and reason is not Reason.NO_INPUT:
            faults.append(f"{reason.value}: {reason.explanation}")
        level = max(STATE_LEVELS[state], WARN) if faults else STATE_LEVELS[state]
        return Health(level, ". ".join([state.value, *faults]), values)


def _covariance(message: PoseStamped | PoseWithCovarianceStamped, pose: Pose) -> Array | None:
    return None if isinstance(message, PoseStamped) else covariance_of(message, pose)


def _motion(message: PoseStamped | PoseWithCovarianceStamped) -> Motion:
    pose = pose_of(message)
    return Motion(stamp_of(message), message.header.frame_id, pose, _covariance(message, pose))


def main() -> int:
    return run_node(FusionNode)


if __name__ == "__main__":
    sys.exit(main())
