"""What a node says about itself: /diagnostics once a second, and a log line when its health changes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import QoSCompatibility, QoSProfile, qos_check_compatible
from rclpy.timer import Timer

from posefusion_ros.nodes import topics

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR


@dataclass(frozen=True)
class Health:
    level: bytes
    message: str
    """Logged whenever it changes, so keep running figures in `values`."""
    values: Mapping[str, object] = field(default_factory=dict)


class Diagnostics:
    def __init__(self, node: Node, check: Callable[[], Health]) -> None:
        self._node, self._check, self._said = node, check, ""
        self._publisher = node.create_publisher(DiagnosticArray, topics.DIAGNOSTICS, topics.RELIABLE)
        steady_timer(node, 1.0, self._publish)

    def _publish(self) -> None:
        health = self._check()
        if health.message != self._said:
            self._said = health.message
            if health.level == OK:
                self._node.get_logger().info(health.message)
            else:
                self._node.get_logger().warning(health.message)
        name = self._node.get_fully_qualified_name()
        values = [KeyValue(key=key, value=_text(value)) for key, value in health.values.items()]
        status = DiagnosticStatus(level=health.level, name=name, message=health.message, hardware_id="posefusion", values=values)
        report = DiagnosticArray(status=[status])
        report.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(report)


def steady_timer(node: Node, period: float, callback: Callable[[], None]) -> Timer:
    """A timer that runs even when simulated time stands still."""
    return node.create_timer(period, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))


def delay_ms(node: Node, stamp: int) -> float:
    """From a stamp until now, by the node's clock."""
    return float(node.get_clock().now().nanoseconds - stamp) / 1e6


def why_silent(node: Node, topic: str, message_type: type, qos: QoSProfile) -> str:
    """The likely reason that a subscription gets nothing, with the topic's remapped name."""
    name = node.resolve_topic_name(topic)
    publishers = node.get_publishers_info_by_topic(name)
    if not publishers:
        return f"{name} has no publisher; start it, or remap {topic}"
    fitting = [publisher for publisher in publishers if publisher.topic_type.endswith(f"/{message_type.__name__}")]
    if not fitting:
        return f"{name} carries {publishers[0].topic_type}, not {message_type.__name__}; remap {topic}"
    verdicts = [qos_check_compatible(publisher.qos_profile, qos) for publisher in fitting]
    if all(verdict == QoSCompatibility.ERROR for verdict, _ in verdicts):
        return f"{name} has a QoS mismatch: {verdicts[0][1]}"
    return f"{name} has a publisher but nothing arrives; check that it is running"


def _text(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
