"""Everything that the nodes say comes in here, and is recorded and posted for the viewers."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from uav_perception.airspace.zones import Airspace
from uav_perception.console import wire
from uav_perception.console.docket import Docket
from uav_perception.console.hub import Hub
from uav_perception.console.orders import Order
from uav_perception.console.vitals import Vitals
from uav_perception.datatypes import (
    SECOND,
    Alert,
    Command,
    Floats,
    FusedTrack,
    FusedTracks,
    Mode,
    Preview,
    SiteStatus,
    Snapshot,
    TrackState,
)
from uav_perception.errors import InputError
from uav_perception.outputs.record.history import History
from uav_perception.outputs.record.journal import Journal
from uav_perception.sitefile.schema import Site

_REDRAW = 0.15  # seconds; every second one of fusion's pictures is shown
_VIEW_HOLDS = 2.0  # seconds
_RECALLED = 10  # alerts whose evidence is read back from the record at the start
_LAST_MOMENTS = 10 * SECOND
_log = logging.getLogger(__name__)


class Desk:
    """Any thread may call it. `health` never waits for the disk."""

    def __init__(
        self,
        site: Site,
        journal: Journal,
        send: Callable[[Command], None],
        *,
        exercise: bool,
        now: Callable[[], int] = time.time_ns,
    ) -> None:
        self.site, self.journal, self.hub, self.vitals = site, journal, Hub(), Vitals(site)
        self._mode: Mode = "exercise" if exercise else "unconfigured" if site.example else "live"
        self._send, self._now, self._lock = send, now, threading.RLock()
        self._docket, self._airspace = Docket(journal), Airspace(site)
        self._sent: deque[tuple[int, str, int]] = deque(maxlen=200)
        self._shown: set[int] = set()
        self._alerted: dict[int, int] = {}
        self._last_seen: dict[int, Floats] = {}
        self._views: dict[int, tuple[str, float, float]] = {}
        self._fused: dict[tuple[str, int], int] = {}
        self._drawn = -float("inf")
        self.hub.post("site", wire.site_json(site))
        self.hub.post("health", self.health())
        self._recall()
        self._post_alerts()

    def health(self) -> wire.Json:
        own = {"now": self._now() / SECOND, "mode": self._mode, "record": self.journal.problem}
        return self.vitals.report() | own

    def take_alert(self, alert: Alert) -> None:
        with self._lock:
            self._docket.add(alert)
            self._post_alerts()

    def take_status(self, status: SiteStatus) -> None:
        self.vitals.note_status(status)

    def take_tracks(self, picture: FusedTracks) -> None:
        self.vitals.note_tracks()
        tracks = picture.tracks
        self._fused = {(s.rig, s.track_id): track.id for track in tracks for s in track.sightings}
        with self._lock:
            self._note_places(picture, self._alerted)
        if not self.hub.wanted("tracks"):
            self.hub.forget("tracks")
        elif time.monotonic() - self._drawn >= _REDRAW:
            self._drawn = time.monotonic()
            shown = [wire.track_json(track) | self._approach(track) for track in tracks]
            self.hub.post("tracks", {"stamp": picture.stamp / SECOND, "tracks": shown})

    def take_preview(self, preview: Preview) -> None:
        self.vitals.note_preview(preview)
        rig = preview.view.rig
        if self.hub.wanted("preview", rig):
            self.hub.post("preview", wire.preview_json(preview, self._fused), rig)
        else:
            self.hub.forget("preview", rig)
        with self._lock:
            for track in preview.tracks:
                alert_id = self._alerted.get(self._fused.get((rig, track.id), -1))
                closeups = [own for own in preview.closeups if own.track_id == track.id]
                if alert_id and closeups and self._is_best_view(alert_id, rig, track.box):
                    pictures = [wire.closeup_json(own, track.box) for own in closeups]
                    self._post_closeups(alert_id, rig, self._now(), pictures)

    def take_command(self, command: Command) -> None:
        """For those on the topic, whoever gave them."""
        with self._lock:
            if (command.stamp, command.action, command.target) not in self._sent:
                self._note(command)

    def give(self, order: Order, who: str) -> None:
        """Raises `InputError` if nothing would obey it."""
        command, health = order.command(self.site, self._now(), who), self.vitals.report()
        if order.action in {"test", "overrule", "restore"} and health["fusion"] != "working":
            raise InputError("fusion is not running")
        if command.rig and health["mounts"][command.rig]["task"] == "not answering":
            raise InputError(f"{command.rig}'s pointer is not running")
        with self._lock:
            if order.action == "acknowledge" and order.target not in self._docket:
                return
            self._sent.append((command.stamp, command.action, command.target))
            self._note(command)
            self._send(command)

    def _note(self, command: Command) -> None:
        self.journal.add_command(command)
        what = " ".join(str(own) for own in (command.action, command.rig, command.target) if own)
        _log.info("%r from %r", what[:200], command.who[:100])
        if command.action == "acknowledge":
            self._docket.acknowledge(command.target)
            self._post_alerts()

    def _approach(self, track: FusedTrack) -> wire.Json:
        """An alert tells how things stood at its last event. This is how they stand now."""
        if track.id not in self._alerted:
            return {}
        place = self._airspace.place_of(track)
        soonest = sorted(place.ahead, key=place.ahead.__getitem__)[:1]
        entry = 0.0 if place.inside else min(place.ahead.values(), default=np.nan)
        return {
            "approach": {
                "now_zones": place.inside or soonest,
                "entry": wire.number(entry),
                "latitude_longitude": wire.on_globe(track.position, self.site.origin),
            }
        }

    def _post_alerts(self) -> None:
        shown, before = self._docket.shown(), self._shown
        self._shown = {own.id for own in shown}
        self._alerted = {own.alert.track_id: own.id for own in shown if own.ended is None}
        for gone in before - self._shown:
            self.hub.forget("closeups", str(gone))
            self._last_seen.pop(gone, None)
            self._views.pop(gone, None)
        origin, places = self.site.origin, self._last_seen
        self.hub.post("alerts", [wire.alert_json(own, origin, places.get(own.id)) for own in shown])

    def _note_places(self, picture: FusedTracks, alerted: dict[int, int]) -> None:
        for track in picture.tracks:
            if track.id in alerted and track.has_range and track.state == TrackState.CONFIRMED:
                self._last_seen[alerted[track.id]] = track.position

    def _is_best_view(self, alert_id: int, rig: str, box: Floats) -> bool:
        """The close-up stays with one rig until another has clearly more pixels, or it has none."""
        now, size = time.monotonic(), float(box[2:].max())
        holder, held_size, then = self._views.get(alert_id, (rig, 0.0, now))
        if best := rig == holder or size > 1.5 * held_size or now - then > _VIEW_HOLDS:
            self._views[alert_id] = rig, size, now
        return best

    def _post_closeups(
        self, alert_id: int, rig: str, stamp: int, pictures: list[wire.Json]
    ) -> None:
        own = {"alert": str(alert_id), "rig": rig, "at": stamp / SECOND, "pictures": pictures}
        self.hub.post("closeups", own, str(alert_id))

    def _recall(self) -> None:
        """Where the alerts from before a restart were last seen, and how they looked."""
        history = History(self.journal.folder)
        for case in self._docket.shown()[:_RECALLED]:
            with suppress(InputError, OSError):
                for picture in history.tracks(case.seen - _LAST_MOMENTS, case.seen, most=20):
                    self._note_places(picture, {case.alert.track_id: case.id})
                if crop := history.incident(case.id).best_crop:
                    closeup = Snapshot(crop.band, np.array(crop.box), crop.path.read_bytes())
                    self._post_closeups(
                        case.id, crop.rig, crop.stamp, [wire.snapshot_json(closeup)]
                    )
