"""ROS 1 and ROS 2 bags, without ROS."""

import logging
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rosbags.highlevel import AnyReader

from uav_perception.errors import InputError
from uav_perception.recordings.feeds import COMPRESSED_IMAGE, IMAGE, Feed, feeds_of
from uav_perception.recordings.messages import typestore
from uav_perception.sitefile.loading import build_site, parse_site
from uav_perception.sitefile.schema import Site

SITE_TOPIC = "/uav/site"
_THERMAL = re.compile(
    r"(?<![a-z])(ir|lwir|mwir)(?![a-z])|therm|infrared|boson|lepton", re.IGNORECASE
)
_log = logging.getLogger(__name__)


class Bag:
    """A bag folder, with or without its `metadata.yaml`, or one `.mcap`, `.db3` or `.bag` file."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise InputError(f"{path} does not exist: give a bag folder or file")
        self.path = path.parent if path.name == "metadata.yaml" else path
        parts = [self.path]
        if path.is_dir() and not (path / "metadata.yaml").exists():
            parts = sorted(p for p in path.iterdir() if p.suffix in {".mcap", ".db3", ".bag"})
        try:
            self._reader = AnyReader(parts, default_typestore=typestore())
            self._reader.open()
        except Exception as error:  # noqa: BLE001 - damage surfaces as any storage library's error
            cause = " ".join(str(error).split())[:200] if parts else "no storage file in it"
            raise InputError(
                f"{path} is not a readable bag ({cause}): give a whole MCAP, SQLite3 or ROS 1 bag"
            ) from None
        self._connections = [c for c in self._reader.connections if c.msgcount]
        self._share_types()
        self.types = {_absolute(c.topic): c.msgtype for c in self._connections}

    def __enter__(self) -> "Bag":
        return self

    def __exit__(self, *_: object) -> None:
        self._reader.close()

    def site(self) -> Site:
        """The site file that the bag carries, or one rig of the camera topics in it."""
        for _, _, message in self.messages([SITE_TOPIC]):
            return parse_site(message.data, f"the site file in {self.path}")
        pictures = [t for t, kind in self.types.items() if kind in {IMAGE, COMPRESSED_IMAGE}]
        pictures = [t for t in pictures if t.rpartition("/")[0] not in pictures]
        pictures = [t for t in pictures if not t.endswith("/compressedDepth")]
        cameras = {
            "ir" if _THERMAL.search(topic) else "rgb": {"topic": topic} for topic in pictures
        }
        if not pictures:
            raise InputError(f"{self.path} has no camera topic: record one. {self._contents()}")
        if len(cameras) < len(pictures):
            raise InputError(
                f"{self.path} has several cameras ({', '.join(sorted(pictures))}): "
                "say which is which in a site file"
            )
        return build_site({"rigs": [{"name": "camera", "fixed": False, **cameras}]}, str(self.path))

    def feeds(self, site: Site) -> dict[str, Feed]:
        """The site's feeds by their topic in the bag.

        A sensor that was not recorded is silent. But if the bag has a topic of its type that the
        site does not use, the site most likely names the wrong one.
        """
        found, missing = {}, []
        for feed in feeds_of(site):
            if topic := next((t for t in feed.topics if self.types.get(t) in feed.types), None):
                found[topic] = feed
            else:
                missing.append(feed)
        used = {topic for feed in found.values() for topic in feed.topics}
        for feed in missing:
            ours = [own for own in feed.types if "PointCloud2" not in own]  # lidars send them too
            spare = [t for t, kind in self.types.items() if kind in ours and t not in used]
            if spare or not found or feed.topic in self.types:
                raise InputError(
                    f"{self.path} has no {feed.types[0]} on {feed.topic}: correct the site file. "
                    + self._contents()
                )
        for feed in missing:
            _log.warning("%s is not in %s, so %s is silent", feed.topic, self.path, feed.sensor)
        return found

    def count(self, topics: Mapping[str, Feed]) -> int:
        return sum(c.msgcount for c in self._connections if _absolute(c.topic) in topics)

    def messages(self, topics: Mapping[str, Feed] | list[str]) -> Iterator[tuple[int, str, Any]]:
        """Time of recording, topic and message, in order of time."""
        connections = [c for c in self._connections if _absolute(c.topic) in topics]
        try:
            for connection, time, data in self._reader.messages(connections) if connections else ():
                message = self._reader.deserialize(data, connection.msgtype)
                yield time, _absolute(connection.topic), message
        except Exception as error:  # noqa: BLE001 - as above
            raise InputError(f"{self.path} is damaged ({error}): copy or record it again") from None

    def _share_types(self) -> None:
        """Learn the bag's own definitions, such as `radar_msgs`, so that they can be replayed."""
        theirs, ours = self._reader.typestore.fielddefs, typestore()
        ours.register(
            {
                k: v
                for k, v in theirs.items()
                if k.startswith("radar_msgs/") and k not in ours.fielddefs
            }
        )

    def _contents(self) -> str:
        listed = ", ".join(f"{topic} ({kind})" for topic, kind in sorted(self.types.items()))
        return f"It holds {listed or 'no messages'}"


def _absolute(topic: str) -> str:
    return "/" + topic.removeprefix("/")
