"""Plays a bag's other topics, such as TF and odometry, beside its images."""

import heapq
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import QoSProfile

from posefusion_ros.drives.bags.drive import BagDrive
from posefusion_ros.drives.bags.reader import TYPES
from posefusion_ros.drives.bags.tf_tree import frame_name
from posefusion_ros.drives.drive import Drive
from posefusion_ros.drives.messages import stamp_of
from posefusion_ros.errors import PosefusionError
from posefusion_ros.nodes import topics


class Pending(NamedTuple):
    stamp: int
    send: Callable[[], None]


class Forwarder:
    """Topics that the drive lacks are passed over. Transforms from `map_frame` are left out: the nodes are to make them."""

    def __init__(self, node: Node, drive: Drive, names: str, map_frame: str) -> None:
        self._map_frame = frame_name(map_frame)
        self._publishers: dict[str, Publisher] = {}
        self.image_frame = "camera"
        if not isinstance(drive, BagDrive):
            return
        self._bag = drive.bag
        self.image_frame = drive.image_frame
        for topic in {"/" + name.strip().strip("/") for name in names.split(",")} & set(self._bag.counts):
            first = self._bag.first(topic)
            if topic.endswith("tf_static"):
                # Only the last message stays latched, so it must hold them all.
                first.transforms = [each for message in self._bag.messages(topic) for each in self._kept(message)]
                node.create_publisher(_ros_type(first), topic, topics.LATCHED).publish(self._serialized(first))
            elif hasattr(first, "header") or hasattr(first, "transforms"):
                self._publishers[topic] = node.create_publisher(_ros_type(first), topic, QoSProfile(depth=100))
            else:
                raise PosefusionError(f"{topic} has no stamps to play it by; leave it out of forward")

    def messages(self) -> Iterator[Pending]:
        return heapq.merge(*map(self._messages_on, self._publishers), key=lambda pending: pending.stamp)

    def _messages_on(self, topic: str) -> Iterator[Pending]:
        for message in self._bag.messages(topic):
            stamped = [message]
            if hasattr(message, "transforms"):
                stamped = message.transforms = self._kept(message)
            if stamped:
                yield Pending(min(map(stamp_of, stamped)), partial(self._publishers[topic].publish, self._serialized(message)))

    def _kept(self, message: Any) -> list[Any]:
        return [each for each in message.transforms if frame_name(each.header.frame_id) != self._map_frame]

    def _serialized(self, message: Any) -> bytes:
        return bytes(TYPES.serialize_cdr(message, message.__msgtype__))


def _ros_type(message: Any) -> Any:
    package, _, name = message.__msgtype__.split("/")
    try:
        return getattr(import_module(f"{package}.msg"), name)
    except ImportError:
        raise PosefusionError(f"{package} is not installed; install it, or leave its topics out of forward") from None
