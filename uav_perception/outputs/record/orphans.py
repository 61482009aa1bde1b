"""Alerts that nobody will end, because the fusion node that raised them was killed."""

from collections.abc import Hashable

from uav_perception.airspace.turning import TURNED_AWAY
from uav_perception.datatypes import SECOND, Alert, FusedTracks, SiteStatus

_PATIENCE = 4 * SECOND  # fusion itself ends an alert 2 s after its track has gone


class Orphans:
    """Follows the open alerts, and notices those that fusion's output no longer bears out."""

    def __init__(self) -> None:
        self._open: dict[int, Alert] = {}
        self._seen: dict[int, int] = {}
        self._missed: dict[int, int] = {}

    def add(self, alert: Alert, seen: int = 0) -> None:
        for known in (self._open, self._seen, self._missed):
            known.pop(alert.id, None)
        if alert.event != "end":
            self._open[alert.id], self._seen[alert.id] = alert, max(alert.stamp, seen)

    def step(self, news: FusedTracks | SiteStatus) -> list[Alert]:
        """Their ends, each stamped with when the alert was last borne out."""
        status = isinstance(news, SiteStatus)
        alerts = [
            own for _, own in sorted(self._open.items()) if (own.level == "coverage") == status
        ]
        newest, subjects = {_subject(own): own.id for own in alerts}, _subjects(news)
        ends = []
        for alert in alerts:
            if newest[_subject(alert)] == alert.id and _subject(alert) in subjects:
                self.add(alert, news.stamp)
            elif abs(news.stamp - self._missed.setdefault(alert.id, news.stamp)) >= _PATIENCE:
                ends.append(alert.ended(self._seen[alert.id], "lost"))
                self.add(ends[-1])
        return ends


def _subject(alert: Alert) -> Hashable:
    if alert.level != "coverage":
        return alert.track_id
    return alert.zones if alert.reason == TURNED_AWAY else alert.sensors[0] if alert.sensors else ""


def _subjects(news: FusedTracks | SiteStatus) -> set[Hashable]:
    if isinstance(news, FusedTracks):
        return {track.id for track in news.tracks}
    return {*news.silent_sensors, *((zone,) for zone in news.unfaced_zones)}
