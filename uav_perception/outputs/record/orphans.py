"""Alerts that nobody will end, because the fusion node that raised them was killed."""

from uav_perception.datatypes import SECOND, Alert, FusedTracks, SiteStatus

_PATIENCE = 4 * SECOND  # fusion itself ends an alert 2 s after its track has gone


class Orphans:
    """Follows the open alerts, and notices those that fusion's output no longer bears out."""

    def __init__(self) -> None:
        self.open: dict[int, Alert] = {}
        self._missed: dict[int, int] = {}

    def add(self, alert: Alert) -> None:
        self._missed.pop(alert.id, None)
        if alert.event == "end":
            self.open.pop(alert.id, None)
        else:
            self.open[alert.id] = alert

    def step(self, news: FusedTracks | SiteStatus) -> list[Alert]:
        """Their ends. The journal moves each stamp on to when the alert was last borne out."""
        ends = []
        for identity, holds in self._borne_out(news).items():
            if holds:
                self._missed.pop(identity, None)
            elif abs(news.stamp - self._missed.setdefault(identity, news.stamp)) >= _PATIENCE:
                alert = self.open[identity]
                ends.append(alert.ended(alert.stamp, "lost"))
                self.add(ends[-1])
        return ends

    def _borne_out(self, news: FusedTracks | SiteStatus) -> dict[int, bool]:
        if isinstance(news, FusedTracks):
            tracks = {track.id for track in news.tracks}
            return {i: a.track_id in tracks for i, a in self.open.items() if a.level != "coverage"}
        faults = {i: a.sensors for i, a in sorted(self.open.items()) if a.level == "coverage"}
        newest = {sensors: i for i, sensors in faults.items()}
        silent = set(news.silent_sensors)
        return {i: newest[own] == i and silent >= set(own) for i, own in faults.items()}
