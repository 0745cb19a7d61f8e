"""The messages in a ROS 2 or ROS 1 bag, read without ROS."""

import logging
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from rosbags.typesys import Stores, get_typestore

from posefusion_ros.drives.bags.kinds import ZSTD_MAGIC, bag_files
from posefusion_ros.drives.bags.records import Channel, inflate
from posefusion_ros.drives.bags.storage import BagFile
from posefusion_ros.errors import PosefusionError
from posefusion_ros.text_files import read_yaml

TYPES = get_typestore(Stores.ROS2_HUMBLE)
"""The few types used here are the same in every ROS release, so a bag's own definitions are not needed."""
RENAMED_KINDS = {"tf/msg/tfMessage": "tf2_msgs/msg/TFMessage"}
PART_NUMBER = re.compile(r"_(\d+)\.[a-z3.]+$")
log = logging.getLogger(__name__)


class BagReader:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._files = [BagFile(file) for file in (_parts(path) if path.is_dir() else [path])]
        self.counts: Counter[str] = Counter()
        self.kinds: dict[str, str] = {}
        for channel, count in sorted(item for file in self._files for item in file.counts.items() if item[1]):
            kind = RENAMED_KINDS.get(channel.kind, channel.kind)
            self.counts[channel.topic] += count
            self.kinds[channel.topic] = kind.rpartition("/")[2] if kind in TYPES.types else kind
        for file in self._files:
            if file.damage and not self.counts:
                raise PosefusionError(
                    f"{file.path} is damaged or cut short before its first message ({file.damage}); copy it again"
                )
            if file.damage:
                log.warning(
                    "%s is cut short or damaged (%s); using the %d messages before that",
                    file.path,
                    file.damage,
                    file.counts.total(),
                )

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
        for file in self._files:
            for channel, data in file.records(topic):
                try:
                    message = self._decode(channel, data)
                except Exception:  # Of zstd, struct and NumPy as well as rosbags' own.
                    damaged += 1
                else:
                    yield message
        if damaged:
            log.warning("%s: skipped %d damaged messages on %s", self.path, damaged, topic)

    def first(self, topic: str) -> Any:
        for message in self.messages(topic):
            return message
        raise PosefusionError(f"{self.path}: no message on {topic} can be read; copy or record the bag again")

    def _decode(self, channel: Channel, data: bytes) -> Any:
        kind = RENAMED_KINDS.get(channel.kind, channel.kind)
        if kind.rpartition("/")[2] != self.kinds[channel.topic]:
            raise TypeError("the topic mixes types")
        if channel.is_ros1:
            return TYPES.deserialize_cdr(TYPES.ros1_to_cdr(data, kind), kind)
        # Only metadata.yaml says that messages are compressed one by one, but no CDR message starts as zstd does.
        return TYPES.deserialize_cdr(inflate(data, "zstd") if data.startswith(ZSTD_MAGIC) else data, kind)


def _parts(folder: Path) -> list[Path]:
    """The files of one recording. metadata.yaml is written last, so it is often missing; only its file names are used."""
    files, named = bag_files(folder), set()
    with suppress(PosefusionError, LookupError, TypeError):
        paths = read_yaml(folder / "metadata.yaml")["rosbag2_bagfile_information"]["relative_file_paths"]
        named = {Path(path).name.removesuffix(".zstd") for path in paths}
    listed = [file for file in files if file.name.removesuffix(".zstd") in named]
    if listed:
        if missing := named - {file.name.removesuffix(".zstd") for file in listed}:
            log.warning("%s lacks %s; using the rest", folder, ", ".join(sorted(missing)))
        return listed
    numbers = {int(match[1]): file for file in files if (match := PART_NUMBER.search(file.name))}
    if len(files) > 1 and len(numbers) < len(files):
        names = ", ".join(file.name for file in files[:10])
        raise PosefusionError(f"{folder} holds several recordings ({names}); give the path of one")
    return [numbers[number] for number in sorted(numbers)] or files
