"""Writes sensor inputs as an MCAP bag that carries its site file."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer

from uav_perception.datatypes import Input
from uav_perception.recordings.bag_reader import MODEL_TOPIC, SITE_TOPIC
from uav_perception.recordings.feeds import TEXT, feed_for, feeds_of
from uav_perception.recordings.messages import serialise, to_message, typestore
from uav_perception.resources import DEFAULT_MODEL, namer_for
from uav_perception.sitefile.schema import Site

if TYPE_CHECKING:
    from rosbags.interfaces import Connection


# A source's address may hold a password.
_PRIVATE: Any = {
    "inference": True,
    "console": True,
    "record": True,
    "links": True,
    "rigs": {"__all__": {"mount": {"driver"}}},
    "microphones": {"__all__": {"source"}},
    "adsb": {"__all__": {"source"}},
}


def public_site(site: Site) -> str:
    """The site as JSON, without its secrets or this computer's paths."""
    return site.model_dump_json(exclude=_PRIVATE)


def model_hashes(site: Site) -> dict[str, str]:
    """SHA-256, as `sha256sum` gives it, of the detector and of the namer that goes with it."""
    detector = site.inference.model or DEFAULT_MODEL
    paths = {"detector": detector, "namer": namer_for(detector)}
    return {name: hashlib.sha256(path.read_bytes()).hexdigest() for name, path in paths.items()}


class Message(NamedTuple):
    """`data` is CDR, as it travels. `time` is when it arrived."""

    time: int
    topic: str
    type: str
    data: bytes


def preamble(time: int, site: Site, model: Mapping[str, str]) -> list[Message]:
    """What a bag says about itself."""
    text: Any = typestore().types[TEXT]
    texts = {SITE_TOPIC: public_site(site)} | ({MODEL_TOPIC: json.dumps(model)} if model else {})
    return [Message(time, topic, TEXT, serialise(text(own))) for topic, own in texts.items()]


class BagWriter:
    """A ROS 2 bag folder with one MCAP file. It is whole once it is closed."""

    def __init__(self, path: Path, *, compress: bool = False) -> None:
        self.file = path / f"{path.name}.mcap"
        self._connections: dict[tuple[str, str], Connection] = {}
        self._writer = Writer(path, version=8, storage_plugin=StoragePlugin.MCAP)
        if compress:
            self._writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
        self._writer.open()

    def write(self, message: Message) -> None:
        if (key := (message.topic, message.type)) not in self._connections:
            self._connections[key] = self._writer.add_connection(*key, typestore=typestore())
        self._writer.write(self._connections[key], message.time, message.data)

    def close(self) -> None:
        self._writer.close()


def write_bag(path: Path, site: Site, inputs: Iterable[tuple[int, Input]]) -> None:
    """Pictures are stored as JPEG, on each camera's `/compressed` topic."""
    feeds = feeds_of(site)
    with closing(BagWriter(path)) as bag:  # an interrupted bag is still a whole one
        for count, (time, item) in enumerate(inputs):
            for first in preamble(time, site, {}) if count == 0 else ():
                bag.write(first)
            feed = feed_for(feeds, item)
            message = to_message(item, feed, compress=True)
            bag.write(Message(time, feed.topics[-1], message.__msgtype__, serialise(message)))
