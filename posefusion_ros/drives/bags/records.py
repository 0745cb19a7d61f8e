"""Bag files read from front to back, for those whose index is missing because the recording was cut off."""

import bz2
import struct
import sys
from collections.abc import Iterator
from io import SEEK_CUR, BytesIO
from typing import Any, BinaryIO, NamedTuple
from zlib import crc32

from lz4.frame import LZ4FrameDecompressor
from rosbags.rosbag1.reader import Header, RecordType
from rosbags.typesys.msg import normalize_msgtype

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

__all__ = ["MAX_RECORD_BYTES", "Channel", "checked_size", "inflate", "mcap_records", "ros1_records", "zstd"]

MAX_RECORD_BYTES = 2**29
DECOMPRESSORS: dict[str, Any] = {"zstd": zstd.ZstdDecompressor, "lz4": LZ4FrameDecompressor, "bz2": bz2.BZ2Decompressor}
MCAP_SCHEMA, MCAP_CHANNEL, MCAP_MESSAGE, MCAP_CHUNK, MCAP_DATA_END = 3, 4, 5, 6, 15


class Channel(NamedTuple):
    topic: str
    kind: str
    is_ros1: bool = False


Records = Iterator[tuple[Channel, bytes]]


def checked_size(size: int) -> int:
    if size > MAX_RECORD_BYTES:
        raise ValueError(f"a record of {size >> 20} MB is past the limit of {MAX_RECORD_BYTES >> 20} MB")
    return size


def inflate(data: bytes, compression: str, size: int = MAX_RECORD_BYTES) -> bytes:
    if compression in ("", "none"):
        return data
    return bytes(DECOMPRESSORS[compression]().decompress(data, max_length=checked_size(size)))


def mcap_records(file: BinaryIO) -> Records:
    """Raises where the records stop making sense, unless that is their proper end."""
    schemas: dict[int, str] = {}
    channels: dict[int, Channel] = {}

    def visit(opcode: int, record: BinaryIO) -> Records:
        if opcode == MCAP_SCHEMA:
            (schema,) = _unpack(record, "<H")
            schemas[schema] = _sized(record).decode()
        elif opcode == MCAP_CHANNEL:
            channel, schema = _unpack(record, "<HH")
            topic, is_ros1 = _sized(record).decode(), _sized(record) == b"ros1"
            kind = schemas.get(schema, "")
            channels[channel] = Channel(topic, normalize_msgtype(kind) if is_ros1 else kind, is_ros1)
        elif opcode == MCAP_MESSAGE:
            yield channels[_unpack(record, "<HIQQ")[0]], record.read()

    file.seek(8)
    while (opcode := _unpack(file, "B")[0]) != MCAP_DATA_END:
        if not opcode:  # A file system may pad what it could not write with zeros.
            raise EOFError("the rest is zeros")
        record = BytesIO(_sized(file, "<Q"))
        if opcode != MCAP_CHUNK:
            yield from visit(opcode, record)
            continue
        *_, size, checksum = _unpack(record, "<QQQI")
        compression = _sized(record).decode()
        content = inflate(_sized(record, "<Q"), compression, size)
        if len(content) != size or checksum not in (0, crc32(content)):
            raise ValueError("a chunk does not match its checksum")
        chunk = BytesIO(content)
        while inner := chunk.read(1):
            yield from visit(inner[0], BytesIO(_sized(chunk, "<Q")))


def ros1_records(file: BinaryIO) -> Records:
    """Always ends by raising: only a bag whose index can't be used is read this way."""
    channels: dict[int, Channel] = {}

    def visit(header: Header, data: bytes) -> Records:
        if header.get_uint8("op") == RecordType.CONNECTION:
            kind = _ros1_header(data).get_string("type")
            channels[header.get_uint32("conn")] = Channel(header.get_string("topic"), normalize_msgtype(kind), True)
        elif header.get_uint8("op") == RecordType.MSGDATA:
            yield channels[header.get_uint32("conn")], data

    file.seek(len(b"#ROSBAG V2.0\n"))
    while True:
        header = _ros1_header(_sized(file))
        if header.get_uint8("op") != RecordType.CHUNK:
            yield from visit(header, _sized(file))
        elif (compression := header.get_string("compression")) == "none":
            # Its records follow as they are. The last chunk's length is still zero, since it is filled in on closing.
            file.seek(4, SEEK_CUR)
        else:
            content = inflate(_sized(file), compression, header.get_uint32("size"))
            chunk = BytesIO(content)
            while chunk.tell() < len(content):
                yield from visit(_ros1_header(_sized(chunk)), _sized(chunk))


def _ros1_header(fields: bytes) -> Header:
    return Header.read(BytesIO(struct.pack("<I", len(fields)) + fields))


def _unpack(file: BinaryIO, layout: str) -> tuple[int, ...]:
    return struct.unpack(layout, _exactly(file, struct.calcsize(layout)))


def _sized(file: BinaryIO, layout: str = "<I") -> bytes:
    return _exactly(file, checked_size(_unpack(file, layout)[0]))


def _exactly(file: BinaryIO, size: int) -> bytes:
    data = file.read(size)
    if len(data) < size:
        raise EOFError("the file ends early")
    return data
