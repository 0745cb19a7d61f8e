"""The messages in a ROS 2 bag, read without ROS."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rosbags.rosbag2 import Reader
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_typestore

from posefusion_ros.errors import PosefusionError

log = logging.getLogger(__name__)


class BagReader:
    """Each pass opens the bag anew, so that passes may overlap and nothing is left to close."""

    def __init__(self, path: Path) -> None:
        self.path = path
        # The few types read here are the same in every ROS 2 release, so the bag's own definitions are not needed.
        self._types = get_typestore(Stores.ROS2_HUMBLE)
        with self._opened() as reader:
            topics = {name: topic for name, topic in reader.topics.items() if topic.msgcount}
        self.counts = {name: topic.msgcount for name, topic in topics.items()}
        self.kinds = {name: (topic.msgtype or "").rpartition("/")[2] for name, topic in topics.items()}

    def topics(self, *kinds: str) -> list[str]:
        """Those that have messages of these types, named without their package."""
        return [topic for topic, kind in self.kinds.items() if kind in kinds]

    def chosen(self, option: str, name: str, *kinds: str) -> str:
        """The topic that the user named with `option`, checked."""
        topic, offered = "/" + name.strip("/"), self.topics(*kinds)
        for spelling in (topic, topic[1:]):
            if spelling in offered:
                return spelling
        problem = f"{topic} holds {self.kinds[topic]}" if topic in self.kinds else f"there are no messages on {topic}"
        mend = f"give {option} one of {', '.join(offered)}" if offered else f"record a topic of {' or '.join(kinds)}"
        raise PosefusionError(f"{self.path}: {problem}; {mend}")

    def messages(self, topic: str) -> Iterator[Any]:
        """In the order of their recording. One that is damaged is skipped with a warning."""
        damaged = 0
        with self._opened() as reader:
            for connection, _, data in reader.messages([each for each in reader.connections if each.topic == topic]):
                try:
                    yield self._types.deserialize_cdr(data, connection.msgtype)
                except SerdeError:
                    damaged += 1
        if damaged:
            log.warning("%s: skipped %d damaged messages on %s", self.path, damaged, topic)

    def first(self, topic: str) -> Any:
        for message in self.messages(topic):
            return message
        raise PosefusionError(f"{self.path}: no message on {topic} can be read; copy or record the bag again")

    @contextmanager
    def _opened(self) -> Iterator[Reader]:
        try:
            with Reader(self.path) as reader:
                yield reader
        except OSError:
            raise
        except Exception as error:  # Damage surfaces as the errors of SQLite, zstd, lz4 and struct as well as rosbags' own.
            cause = " ".join(str(error).split()).rstrip(".")
            raise PosefusionError(
                f"{self.path} is damaged or cut short ({cause}); copy it again, or try `mcap recover` or `ros2 bag reindex`"
            ) from None
