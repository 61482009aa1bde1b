"""ROS 1 and ROS 2 bags, without ROS."""

import json
import logging
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from rosbags.highlevel import AnyReader

from uav_perception.datatypes import Detections, Tracks
from uav_perception.errors import InputError
from uav_perception.recordings.feeds import COMPRESSED_IMAGE, IMAGE, Feed, feeds_of
from uav_perception.recordings.messages import typestore
from uav_perception.sitefile.loading import build_site, parse_site
from uav_perception.sitefile.schema import Site

SITE_TOPIC, MODEL_TOPIC = "/uav/site", "/uav/model"
Stage = type[Detections] | type[Tracks]
_THERMAL = re.compile(
    r"(?<![a-z])(ir|lwir|mwir)(?![a-z])|therm|infrared|boson|lepton", re.IGNORECASE
)
_log = logging.getLogger(__name__)


def stage_topic(rig: str, kind: Stage) -> str:
    return f"/uav/{rig}/{kind.__name__.lower()}"


def stage_type(kind: Stage) -> str:
    return f"uav_perception/msg/{kind.__name__}"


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

    def model(self) -> dict[str, str]:
        """The hashes of the models that were running when it was recorded, if it says."""
        for _, _, message in self.messages([MODEL_TOPIC]):
            with suppress(ValueError, TypeError, AttributeError):
                return dict(json.loads(message.data))
        return {}

    def stages(self, site: Site) -> dict[str, Stage]:
        """By topic, what stands in for a rig's pictures where it has none: detections or tracks."""
        return {stage_topic(rig, kind): kind for rig, kind in self._stand_ins(site).items()}

    def feeds(self, site: Site) -> dict[str, Feed]:
        """The site's feeds by their topic in the bag.

        A sensor that was not recorded is silent. But if the bag has a topic of its type that the
        site does not use, the site most likely names the wrong one.
        """
        found, missing, stand_ins = {}, [], self._stand_ins(site)
        for feed in feeds_of(site):
            if topic := next((t for t in feed.topics if self.types.get(t) in feed.types), None):
                found[topic] = feed
            elif not (feed.for_detector and feed.sensor in stand_ins):
                missing.append(feed)
        used = {topic for feed in found.values() for topic in feed.topics}
        for feed in missing:
            ours = [own for own in feed.types if "PointCloud2" not in own]  # lidars send them too
            spare = [t for t, kind in self.types.items() if kind in ours and t not in used]
            if spare or not (found or stand_ins) or feed.topic in self.types:
                raise InputError(
                    f"{self.path} has no {feed.types[0]} on {feed.topic}: correct the site file. "
                    + self._contents()
                )
        for feed in missing:
            _log.warning("%s is not in %s, so %s is silent", feed.topic, self.path, feed.sensor)
        return found

    def count(self, topics: Collection[str]) -> int:
        return sum(c.msgcount for c in self._connections if _absolute(c.topic) in topics)

    def messages(self, topics: Collection[str]) -> Iterator[tuple[int, str, Any]]:
        """Time of recording, topic and message, in order of time."""
        connections = [c for c in self._connections if _absolute(c.topic) in topics]
        try:
            for connection, time, data in self._reader.messages(connections) if connections else ():
                message = self._reader.deserialize(data, connection.msgtype)
                yield time, _absolute(connection.topic), message
        except Exception as error:  # noqa: BLE001 - as above
            raise InputError(f"{self.path} is damaged ({error}): copy or record it again") from None

    def _stand_ins(self, site: Site) -> dict[str, Stage]:
        cameras = (feed for feed in feeds_of(site) if IMAGE in feed.types)
        pictured = {feed.sensor for feed in cameras if self.types.keys() & feed.topics}
        kinds: tuple[Stage, ...] = (Tracks, Detections)  # the last one found is used
        return {
            rig.name: kind
            for rig in site.rigs
            for kind in kinds
            if rig.name not in pictured
            and self.types.get(stage_topic(rig.name, kind)) == stage_type(kind)
        }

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
