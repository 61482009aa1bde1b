"""What the nodes that read a device share: they publish reports, and try again when it fails."""

import logging
import threading
import time
from collections.abc import Iterator
from typing import Any

from uav_perception.datatypes import SensorReport
from uav_perception.errors import InputError
from uav_perception.nodes.base import Health, SiteNode
from uav_perception.nodes.feed_input import message_class
from uav_perception.recordings.feeds import feeds_of
from uav_perception.recordings.messages import serialise, to_message

_PAUSES = (0.25, 5.0)  # seconds before the first new try, and at most
_log = logging.getLogger(__name__)


class SourceNode(SiteNode):
    """While the device fails it publishes nothing, so fusion raises a coverage alert."""

    def __init__(self, name: str, stop: threading.Event, kind: str) -> None:
        super().__init__(name, stop)
        self.sensor: Any = self.own("sensor", [s for s in getattr(self.site, kind) if s.source])
        self.problem = ""
        self._feed = next(feed for feed in feeds_of(self.site) if feed.sensor == self.sensor.name)
        self._outlet = self.create_publisher(
            message_class(self._feed.types[0]), self._feed.topic, 10
        )

    def reports(self) -> Iterator[SensorReport]:
        raise NotImplementedError

    def health(self) -> Health:
        return Health(problems=[self.problem] if self.problem else [])

    def run(self) -> None:
        # A daemon, since a device that hangs must not keep the node from stopping.
        worker = threading.Thread(target=self._work, daemon=True)
        worker.start()
        super().run()
        worker.join(1)

    def _work(self) -> None:
        pause, logged = _PAUSES[0], ""
        try:
            while not self.stop.is_set():
                try:
                    for report in self.reports():
                        if self.stop.is_set():
                            return
                        began, self.problem, pause = time.monotonic(), "", _PAUSES[0]
                        self._outlet.publish(serialise(to_message(report, self._feed)))
                        self.meter.count(began)
                except InputError as error:
                    self.problem = str(error)
                if self.problem not in {"", logged}:
                    _log.warning("%s", logged := self.problem)
                self.stop.wait(pause)
                pause = min(2 * pause, _PAUSES[1])
        finally:
            self.stop.set()
