"""One storage file of a bag: MCAP, SQLite or ROS 1, whole or cut off, compressed or not."""

import logging
import shutil
import sqlite3
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rosbags import rosbag1
from rosbags.rosbag2.storage_mcap import McapReader

from posefusion_ros.drives.bags.kinds import bag_kind
from posefusion_ros.drives.bags.records import Channel, Records, checked_size, mcap_records, ros1_records, zstd
from posefusion_ros.errors import PosefusionError

BLOCK_BYTES = 2**16
SPARE_DISK_BYTES = 2**28
log = logging.getLogger(__name__)


class BagFile:
    """Each pass opens the file anew, so that passes may overlap and nothing is left to close.

    Damage surfaces as the errors of SQLite, zstd, lz4, bz2 and struct as well as rosbags' own, hence the broad catches.
    """

    def __init__(self, path: Path) -> None:
        self.path = self._file = path
        self.counts: Counter[Channel] = Counter()
        self.damage = ""
        """Why only the start of the file can be read, if so."""
        if bag_kind(path) == "zstd":
            self._unpack()
        self._kind = bag_kind(self._file)
        self._is_indexed = self._kind in ("mcap", "ros1") and self._count_from_index()
        if self._kind == "sqlite3":
            self._take_in_journal()
        if not self._is_indexed:
            try:
                for channel, _ in self._scan(wanted=()):
                    self.counts[channel] += 1
            except Exception as error:
                self.damage = one_line(error)

    def records(self, topic: str) -> Records:
        wanted = {channel for channel, count in self.counts.items() if channel.topic == topic and count}
        if not wanted:
            return
        try:
            if self._is_indexed:
                with closing(self._indexed()) as reader:
                    connections = [each for each in reader.connections if each.topic == topic]
                    yield from ((self._channel(connection), data) for connection, _, data in reader.messages(connections))
            else:
                found = (record for record in self._scan(wanted) if record[0] in wanted)
                counted = islice(found, sum(self.counts[channel] for channel in wanted))
                yield from _without_padded_end(counted) if self.damage else counted
        except Exception as error:
            # Counting did not read SQLite's messages themselves, so the cut may come a little earlier than it seemed.
            if not self.damage:
                raise PosefusionError(
                    f"{self.path} is damaged ({one_line(error)}); copy it again, or try `mcap recover` or `rosbag reindex`"
                ) from None

    def _indexed(self) -> Any:
        reader = McapReader(self._file) if self._kind == "mcap" else rosbag1.Reader(self._file)
        reader.open()
        return reader

    def _channel(self, connection: Any) -> Channel:
        return Channel(connection.topic, connection.msgtype, self._kind == "ros1")

    def _count_from_index(self) -> bool:
        with suppress(Exception), closing(self._indexed()) as reader:
            for chunk in reader.chunks if self._kind == "mcap" else ():
                checked_size(chunk.uncompressed_size)
            for connection in reader.connections:
                self.counts[self._channel(connection)] += connection.msgcount
            return True
        return False

    def _scan(self, wanted: Collection[Channel]) -> Records:
        if self._kind == "sqlite3":
            yield from self._rows(wanted)
        elif self._kind in ("mcap", "ros1"):
            with self._file.open("rb") as file:
                yield from (mcap_records if self._kind == "mcap" else ros1_records)(file)
        else:
            raise ValueError("it does not start as an MCAP, SQLite or ROS 1 file does")

    def _rows(self, wanted: Collection[Channel]) -> Iterator[tuple[Channel, Any]]:
        """Of the wanted channels; with none, of all, but without their data."""
        with closing(sqlite3.connect(f"{self._file.absolute().as_uri()}?immutable=1", uri=True, check_same_thread=False)) as db:
            db.execute("PRAGMA writable_schema = ON")  # Without it, SQLite refuses a file that is shorter than it says.
            channels = {row: Channel(str(name), str(kind)) for row, name, kind in db.execute("SELECT id, name, type FROM topics")}
            rows = [row for row, channel in channels.items() if channel in wanted]
            selection = f"data FROM messages WHERE topic_id IN ({', '.join('?' * len(rows))})" if rows else "0 FROM messages"
            # Python reads a row ahead, so without the limit a cut would take a topic's last message with it.
            limit = sum(self.counts[channel] for channel in wanted) or -1
            for row, data in db.execute(f"SELECT topic_id, {selection} ORDER BY id LIMIT ?", [*rows, limit]):
                yield channels[row], data

    def _take_in_journal(self) -> None:
        """After a power loss the latest messages are only in the write-ahead log. Merging it writes, so a copy is used."""
        journal = Path(f"{self._file}-wal")
        if journal.is_file() and journal.stat().st_size:
            copy = Path(self._scratch.name) / "bag"
            self._need_room(self._file.stat().st_size + 2 * journal.stat().st_size)
            shutil.copyfile(journal, f"{copy}-wal")
            self._file = shutil.copyfile(self._file, copy)
            log.warning("%s was not closed properly; its last messages are read from %s", self.path, journal.name)
            with suppress(sqlite3.Error), closing(sqlite3.connect(copy)) as db:
                db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def _unpack(self) -> None:
        self._file = Path(self._scratch.name) / "bag"
        with zstd.open(self.path) as packed, self._file.open("wb") as plain, suppress(EOFError, zstd.ZstdError):
            while block := packed.read1(BLOCK_BYTES):
                self._need_room(len(block))
                plain.write(block)
                if plain.tell() == len(block):
                    plain.flush()
                    if not bag_kind(self._file):
                        return

    @cached_property
    def _scratch(self) -> "TemporaryDirectory[str]":
        return TemporaryDirectory(prefix="posefusion-")

    def _need_room(self, size: int) -> None:
        if shutil.disk_usage(self._scratch.name).free < size + SPARE_DISK_BYTES:
            raise PosefusionError(
                f"{Path(self._scratch.name).parent} has no room to unpack {self.path}; set TMPDIR to a folder on a larger disk"
            )


def _without_padded_end(records: Records) -> Records:
    """What was never written reads as zeros, and those may begin inside a topic's last message."""
    yield from islice(records, 1)
    held = None
    with suppress(sqlite3.Error):
        for record in records:
            if held:
                yield held
            held = record
    if held and not held[1].endswith(bytes(8)):
        yield held


def one_line(error: Exception) -> str:
    return " ".join(str(error).split()).rstrip(".")[:200] or type(error).__name__
