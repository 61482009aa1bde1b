"""Sensors' messages as the bytes that they travel as, for nodes that record them."""

import threading
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ament_index_python import get_package_share_directory
from rosbags.typesys import get_types_from_msg

from uav_perception.nodes.base import SiteNode
from uav_perception.nodes.feed_input import FeedInput
from uav_perception.recordings.bag_writer import Message
from uav_perception.recordings.feeds import Feed
from uav_perception.recordings.messages import typestore


class RawNode(SiteNode):
    """Its subscriptions to `raw_topics` are not deserialised."""

    def __init__(self, name: str, stop: threading.Event) -> None:
        self.raw_topics: set[str] = set()
        super().__init__(name, stop)
        if find_spec("radar_msgs"):  # a bag carries the definitions of its messages
            for kind in ("RadarReturn", "RadarScan"):
                path = Path(get_package_share_directory("radar_msgs"), "msg", f"{kind}.msg")
                text = path.read_text("utf-8")
                typestore().register(get_types_from_msg(text, f"radar_msgs/msg/{kind}"))

    def create_subscription(self, kind: Any, topic: str, *others: Any, **settings: Any) -> Any:
        raw = topic in self.raw_topics
        return super().create_subscription(kind, topic, *others, raw=raw, **settings)


class RawInput(FeedInput):
    def __init__(self, node: RawNode, feed: Feed, keep: Callable[[Message], None]) -> None:
        self._keep = keep
        node.raw_topics.update(feed.topics)
        super().__init__(node, feed, lambda _: None)

    def _receive(self, message: bytes) -> None:
        self._heard, self._logged = time.monotonic(), False
        if self._choice:
            self._keep(Message(self._node.now(), *self._choice[:2], message))
