"""readsb's `aircraft.json` in, `AdsbReport` out."""

import threading
import time
from collections.abc import Iterator
from http.client import HTTPException
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from uav_perception.datatypes import AdsbReport
from uav_perception.errors import InputError
from uav_perception.nodes.source import SourceNode
from uav_perception.recordings.footage import public_name
from uav_perception.recordings.readsb import MAX_BYTES, read_aircraft

_POLL = 0.2
_STALE_AFTER = 3.0


class AdsbNode(SourceNode):
    """A file that is no longer rewritten is not published again: its receiver has stopped."""

    def __init__(self, name: str, stop: threading.Event) -> None:
        super().__init__(name, stop, "adsb")
        self._stamp: int | None = None

    def reports(self) -> Iterator[AdsbReport]:
        changed = time.monotonic()
        while not self.stop.wait(_POLL):
            report = read_aircraft(self._fetch(), self.sensor.name)
            before, self._stamp = self._stamp, report.stamp
            if before not in {None, report.stamp}:
                changed = time.monotonic()
                yield report
            elif time.monotonic() - changed > _STALE_AFTER * self.sensor.period:
                self.reader.problem = (
                    f"{public_name(self.sensor.source)} is not updated: start readsb"
                )

    def _fetch(self) -> bytes:
        source = self.sensor.source
        try:
            if not source.startswith(("http://", "https://")):
                return Path(source).read_bytes()
            with build_opener(ProxyHandler({})).open(source, timeout=1) as reply:
                return bytes(reply.read(MAX_BYTES + 1))
        except (OSError, HTTPException, ValueError):
            raise InputError(
                f"{public_name(source)} cannot be read: check readsb and `source`"
            ) from None
