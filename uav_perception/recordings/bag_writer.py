"""Writes sensor inputs as an MCAP bag that carries its site file."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rosbags.rosbag2 import StoragePlugin, Writer

from uav_perception.datatypes import Input
from uav_perception.recordings.bag_reader import SITE_TOPIC
from uav_perception.recordings.feeds import TEXT, feed_for, feeds_of
from uav_perception.recordings.messages import serialise, to_message, typestore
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


def write_bag(path: Path, site: Site, inputs: Iterable[tuple[int, Input]]) -> None:
    """Pictures are stored as JPEG, on each camera's `/compressed` topic."""
    feeds, store = feeds_of(site), typestore()
    text: Any = store.types[TEXT]

    def messages() -> Iterator[tuple[int, str, Any]]:
        for count, (time, item) in enumerate(inputs):
            if count == 0:
                yield time, SITE_TOPIC, text(public_site(site))
            feed = feed_for(feeds, item)
            yield time, feed.topics[-1], to_message(item, feed, compress=True)

    connections: dict[str, Connection] = {}
    writer = Writer(path, version=8, storage_plugin=StoragePlugin.MCAP)
    writer.open()
    try:
        for time, topic, message in messages():
            if topic not in connections:
                connections[topic] = writer.add_connection(
                    topic, message.__msgtype__, typestore=store
                )
            writer.write(connections[topic], time, serialise(message))
    finally:
        writer.close()  # an interrupted bag is still a whole one
