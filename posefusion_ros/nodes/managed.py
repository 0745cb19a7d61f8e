"""A lifecycle node that starts by itself, yet lets Nav2's lifecycle manager take it over."""

from typing import Any
from uuid import uuid4

from bond.msg import Status
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn

from posefusion_ros.nodes import topics
from posefusion_ros.nodes.diagnostics import steady_timer

HEARTBEAT_PERIOD, HEARTBEAT_TIMEOUT = 0.1, 4.0


class ManagedNode(LifecycleNode):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.is_active = self._started_itself = False
        self._instance = ""
        # The manager needs only heartbeats. Sent by the executor, unlike bondpy's, they also stop when the node hangs.
        self._bond = self.create_publisher(Status, "bond", topics.RELIABLE)
        steady_timer(self, HEARTBEAT_PERIOD, self._beat)
        service = next(service for service in self.services if service.srv_type is ChangeState)
        self._change_state, service.callback = service.callback, self._on_change_state

    def start(self) -> None:
        self.trigger_configure()
        self.trigger_activate()
        self._started_itself = True

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.is_active, self._instance = True, str(uuid4())
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.is_active = self._started_itself = False
        return TransitionCallbackReturn.SUCCESS

    def on_shutdown(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self.on_deactivate(state)

    def _on_change_state(self, request: Any, response: Any) -> Any:
        transition = request.transition
        if self._started_itself and (transition.id == Transition.TRANSITION_CONFIGURE or transition.label == "configure"):
            self.trigger_deactivate()
            self.trigger_cleanup()
        try:
            return self._change_state(request, response)
        except rclpy_implementation.RCLError:
            # rclpy raises on a transition that the state does not allow, which would end the node.
            response.success = False
            return response

    def _beat(self) -> None:
        if self.is_active and not self._started_itself:
            status = Status(id=self.get_name(), instance_id=self._instance, active=True)
            status.heartbeat_period, status.heartbeat_timeout = HEARTBEAT_PERIOD, HEARTBEAT_TIMEOUT
            status.header.stamp = self.get_clock().now().to_msg()
            self._bond.publish(status)
