"""The messages in a bag's storage file, read from its start, so that no index or end is needed."""

import bz2
import io
import shutil
import sqlite3
import struct
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import IO, NamedTuple

import lz4.frame
import zstandard
from rosbags.typesys.msg import normalize_msgtype

from uav_perception.datatypes import SECOND

_LONGEST_RECORD = 1 << 29
_MCAP_MAGIC, _ROS1_MAGIC = b"\x89MCAP0\r\n", b"#ROSBAG V2.0\n"
_UNPACKERS: dict[bytes, Callable[[bytes], bytes]] = {
    b"": bytes,
    b"none": bytes,
    b"bz2": lambda data: bz2.BZ2Decompressor().decompress(data, _LONGEST_RECORD),
    b"lz4": lambda data: bytes(lz4.frame.LZ4FrameDecompressor().decompress(data, _LONGEST_RECORD)),
    b"zstd": lambda data: unzstd(data),  # noqa: PLW0108 - defined below
}


class Channel(NamedTuple):
    """`definition` is the text of the type's `.msg` files, if the bag has it."""

    topic: str
    msgtype: str
    definition: str


Record = tuple[Channel, int, bytes]


def unzstd(data: bytes) -> bytes:
    """As much as there is of it."""
    with zstandard.ZstdDecompressor().stream_reader(data) as stream:
        return b"".join(_blocks(stream, _LONGEST_RECORD))


def read_records(path: Path) -> Iterator[Record]:
    """Raises once it comes to where the file is cut off or damaged."""
    with zstandard.open(path) if path.suffix == ".zstd" else path.open("rb") as stream:
        if ".db3" in path.suffixes:
            yield from _sqlite(path, stream)
        elif (magic := stream.read(len(_MCAP_MAGIC))) == _MCAP_MAGIC:
            yield from _mcap(stream, {}, {}, outermost=True)
        elif magic + stream.read(len(_ROS1_MAGIC) - len(magic)) == _ROS1_MAGIC:
            yield from _ros1(stream, {}, outermost=True)
        else:
            raise ValueError("it does not start as a bag does")


def _blocks(stream: IO[bytes], size: int) -> Iterator[bytes]:
    """In pieces, so that a false length costs no memory."""
    while size > 0 and (block := stream.read(min(size, 1 << 22))):
        size -= len(block)
        yield block


def _sized(stream: IO[bytes], length: str, *, whole: bool = True) -> bytes:
    (size,) = struct.unpack(length, stream.read(struct.calcsize(length)))
    data = b"".join(_blocks(stream, min(size, _LONGEST_RECORD)))
    if whole and len(data) < size:
        raise EOFError("it ends in the middle of a record")
    return data


def _mcap(
    stream: IO[bytes],
    schemas: dict[bytes, tuple[str, str]],
    channels: dict[bytes, Channel],
    *,
    outermost: bool,
) -> Iterator[Record]:
    """Opcodes 2 to 6 are footer, schema, channel, message and chunk."""
    while code := stream.read(1):
        body = io.BytesIO(_sized(stream, "<Q", whole=code != b"\x06"))
        if code == b"\x02":
            return
        if code == b"\x03":
            key, (name, encoding, text) = body.read(2), (_sized(body, "<I") for _ in range(3))
            schemas[key] = name.decode(), text.decode() * (encoding == b"ros2msg")
        elif code == b"\x04":
            key, schema = body.read(2), schemas.get(body.read(2), ("", ""))
            channels[key] = Channel(_sized(body, "<I").decode(), *schema)
        elif code == b"\x05":
            key, time = struct.unpack("<2s4xQ8x", body.read(22))
            yield channels[key], time, body.read()
        elif code == b"\x06" and outermost:
            body.seek(28)
            unpack = _UNPACKERS[_sized(body, "<I")]
            inside = io.BytesIO(unpack(_sized(body, "<Q", whole=False)))
            yield from _mcap(inside, schemas, channels, outermost=False)
    if outermost:
        raise EOFError("it has no end")


def _fields(data: bytes) -> dict[bytes, bytes]:
    stream, fields = io.BytesIO(data), {}
    while stream.tell() < len(data):
        name, _, value = _sized(stream, "<I").partition(b"=")
        fields[name] = value
    return fields


def _ros1(
    stream: IO[bytes], channels: dict[bytes, Channel], *, outermost: bool
) -> Iterator[Record]:
    """Opcodes 2, 5, 6 and 7 are message, chunk, chunk summary and connection."""
    code = b""
    while length := stream.read(4):
        header = _fields(b"".join(_blocks(stream, min(*struct.unpack("<I", length), 1 << 20))))
        code = header[b"op"]
        body = _sized(stream, "<I", whole=code != b"\x05")
        if code == b"\x07":
            own = _fields(body)
            kind, text = normalize_msgtype(own[b"type"].decode()), own[b"message_definition"]
            channels[header[b"conn"]] = Channel(header[b"topic"].decode(), kind, text.decode())
        elif code == b"\x02":
            seconds, nanoseconds = struct.unpack("<II", header[b"time"])
            yield channels[header[b"conn"]], seconds * SECOND + nanoseconds, body
        elif code == b"\x05" and outermost:
            # A chunk's size is filled in when it is closed, so the last one's may still be 0.
            body = body or b"".join(_blocks(stream, _LONGEST_RECORD))
            inside = io.BytesIO(_UNPACKERS[header[b"compression"]](body))
            yield from _ros1(inside, channels, outermost=False)
    if outermost and code != b"\x06":
        raise EOFError("it has no end")


def _sqlite(path: Path, stream: IO[bytes]) -> Iterator[Record]:
    """From a copy, since reading a log that a killed recorder left would change the bag."""
    with tempfile.TemporaryDirectory() as folder:
        with (copy := Path(folder, "bag")).open("wb") as file:
            shutil.copyfileobj(stream, file)
        for ending in ("-wal", "-journal"):
            if (log := path.with_name(path.name + ending)).exists():
                shutil.copyfile(log, f"{copy}{ending}")
        with closing(sqlite3.connect(copy)) as database:
            database.execute("PRAGMA writable_schema = ON")  # lets a file open that is too short
            topics = database.execute("SELECT id, name, type FROM topics")
            channels = {key: Channel(name, kind, "") for key, name, kind in topics}
            # One at a time: a cursor reads ahead, and would lose the last row before the damage.
            query, number = (
                "SELECT id, topic_id, timestamp, data FROM messages WHERE id > ? LIMIT 1",
                0,
            )
            while row := database.execute(query, (number,)).fetchone():
                number, key, time, data = row
                yield channels[key], time, data
