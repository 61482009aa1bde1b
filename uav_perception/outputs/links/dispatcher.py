"""Passes fusion's results to the site's links."""

import queue
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from uav_perception.airspace.drill import TEST
from uav_perception.datatypes import Alert, FusedTracks, Mode, SiteStatus
from uav_perception.errors import InputError
from uav_perception.outputs.links.cot import CotLink
from uav_perception.outputs.links.courier import Courier
from uav_perception.outputs.links.link import Link, Situation, event_of
from uav_perception.outputs.links.mqtt import MqttLink
from uav_perception.outputs.links.outbox import Outbox
from uav_perception.outputs.links.webhook import WebhookLink
from uav_perception.outputs.record.journal import Journal, record_folder
from uav_perception.sitefile.schema import Site

News = Alert | FusedTracks | SiteStatus
_LINKS: dict[str, Callable[[Site, Mode], Link]] = {
    "mqtt": MqttLink,
    "webhook": WebhookLink,
    "cot": CotLink,
}
_SILENT_AFTER = 3.0
_START_UP = 15.0
_LAST_TRY = 2.0


def open_links(site: Site, *, exercise: bool) -> list[Link]:
    """Reads their secrets and certificates, and connects to nothing yet."""
    links = []
    for name in (name for name in _LINKS if getattr(site.links, name)):
        try:
            links.append(_LINKS[name](site, _mode(site, exercise=exercise)))
        except InputError as error:
            raise InputError(f"`links.{name}`: {error}") from None
    return links


class Dispatcher:
    """`add` never waits. An alert is written to the record before any link gets it."""

    def __init__(
        self, site: Site, links: Sequence[Link], *, exercise: bool = False, launch_id: str = ""
    ) -> None:
        folder = record_folder(site, exercise=exercise, launch_id=launch_id)
        self._origin, self._journal = site.origin, Journal(folder, site)
        self._prefix = f"{launch_id[:8]}-" if exercise else ""
        self._present = Situation(0, _mode(site, exercise=exercise), starting=True)
        self._silent_at, self._tracks_until = time.monotonic() + _START_UP, 0.0
        self._news: queue.SimpleQueue[News | None] = queue.SimpleQueue()
        self.couriers = [Courier(own, Outbox(folder, own.name), self.situation) for own in links]
        self._thread = threading.Thread(target=self._work, name="dispatcher", daemon=True)
        self._thread.start()

    @property
    def alive(self) -> bool:
        return self._thread.is_alive() and all(own.thread.is_alive() for own in self.couriers)

    def add(self, news: News) -> None:
        """A live site passes on no exercise but its own test button's."""
        strange = self._present.mode != "exercise" and getattr(news, "mode", "") == "exercise"
        if not strange or (isinstance(news, Alert) and news.sensors == (TEST,)):
            self._news.put(news)

    def situation(self) -> Situation:
        """Once fusion is silent there is no status and no track, but no alert has ended."""
        now = time.monotonic()
        if now > self._silent_at:
            return Situation(time.time_ns(), self._present.mode, alerts=self._present.alerts)
        tracks = self._present.tracks if now < self._tracks_until else ()
        return replace(self._present, now=time.time_ns(), tracks=tracks)

    def close(self) -> None:
        """What cannot be delivered within two seconds waits for the next start."""
        self._news.put(None)
        self._thread.join(_LAST_TRY)
        self._silent_at, deadline = 0.0, time.monotonic() + _LAST_TRY
        for courier in self.couriers:
            courier.end()
        for courier in self.couriers:
            courier.thread.join(max(deadline - time.monotonic(), 0))
            courier.outbox.close()
        self._journal.close()

    def _work(self) -> None:
        while (news := self._news.get()) is not None:
            if isinstance(news, Alert):
                self._journal.add_alert(news)
                self._announce(news)
            elif isinstance(news, FusedTracks):
                self._present = replace(self._present, tracks=news.tracks)
                self._tracks_until = time.monotonic() + _SILENT_AFTER
            else:
                self._present = replace(self._present, status=news, starting=False)
                self._silent_at = time.monotonic() + _SILENT_AFTER
                self._wake()

    def _announce(self, alert: Alert) -> None:
        alerts = {**self._present.alerts, alert.id: alert}
        self._present = replace(
            self._present, alerts={i: own for i, own in alerts.items() if own.event != "end"}
        )
        event = event_of(alert, self._origin, self._prefix)
        for courier in self.couriers:
            if courier.link.takes_events:
                courier.outbox.add(event)
        self._wake()

    def _wake(self) -> None:
        for courier in self.couriers:
            courier.wake()


def _mode(site: Site, *, exercise: bool) -> Mode:
    return "exercise" if exercise else "unconfigured" if site.example else "live"
