"""Messages on their way into an incident's MCAP.

An MCAP is readable only once it is finished. So messages first go to a spool, which is good up to
wherever it was cut off, and which becomes the MCAP afterwards or at the next start.
"""

import os
import struct
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from uav_perception.outputs.record.folders import REPLAY
from uav_perception.recordings.bag_writer import BagWriter, Message
from uav_perception.recordings.messages import typestore

SPOOL = "replay.spool"
_HEAD = struct.Struct("<qHHI")  # the time, and the lengths of the topic, the type and the data


def append(path: Path, messages: Iterable[Message]) -> int:
    """Returns the spool's size."""
    with path.open("ab") as file:
        for time, topic, kind, data in messages:
            parts = (topic.encode(), kind.encode(), data)
            file.write(b"".join((_HEAD.pack(time, *map(len, parts)), *parts)))
        return file.tell()


def finish(folders: list[Path]) -> None:
    """Turns the one spool that these incidents share into one MCAP that they share."""
    with tempfile.TemporaryDirectory(prefix="replay-", dir=folders[0]) as scratch:
        with closing(BagWriter(Path(scratch, "bag"), compress=True)) as bag:
            for message in _read(folders[0] / SPOOL):
                bag.write(message)
        bag.file.chmod(0o600)
        with bag.file.open("rb") as file:
            os.fsync(file.fileno())
        for folder in folders:
            if not (folder / REPLAY).exists():
                (folder / REPLAY).hardlink_to(bag.file)
            (folder / SPOOL).unlink()


def _read(path: Path) -> Iterator[Message]:
    with path.open("rb") as file:
        while len(head := file.read(_HEAD.size)) == _HEAD.size:
            time, *lengths = _HEAD.unpack(head)
            topic, kind = (file.read(length).decode(errors="replace") for length in lengths[:2])
            if kind not in typestore().types or len(data := file.read(lengths[2])) < lengths[2]:
                return
            yield Message(time, topic, kind, data)
