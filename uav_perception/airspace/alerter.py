"""The alert stage: fused tracks and silent sensors in, alerts and the site status out."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from uav_perception.airspace.flocks import together
from uav_perception.airspace.zones import Airspace
from uav_perception.datatypes import (
    DRONE,
    SECOND,
    UNKNOWN,
    Alert,
    FusedTrack,
    FusedTracks,
    Level,
    Mode,
    SiteStatus,
    TrackState,
    likeliest,
)
from uav_perception.sitefile.schema import AlertRules

_ALARM_AFTER = SECOND // 5
_RELAX_AFTER = 2 * SECOND
_START_UP_GRACE = 10 * SECOND


@dataclass
class _Watch:
    """Since when each condition has held for one track, and its open alert."""

    track: FusedTrack
    zones: tuple[str, ...] = ()
    since: dict[str, int] = field(default_factory=dict)
    alert: Alert | None = None

    def held(self, now: int, condition: str, duration: float) -> bool:
        return condition in self.since and now - self.since[condition] >= duration


class Alerter:
    """One alert for each drone, flock or silent sensor: `new`, perhaps `update`s, then `end`.

    An alert relaxes only at half the probability that raised it, and after two seconds, so it
    does not flap. It ends as `left` only if the track was seen outside.
    """

    def __init__(
        self, airspace: Airspace, rules: AlertRules, mode: Mode, first_id: int = 1
    ) -> None:
        self._airspace, self._rules, self._mode = airspace, rules, mode
        self._ids = itertools.count(first_id)
        self._watches: dict[int, _Watch] = {}
        self._coverage: dict[str, Alert] = {}
        self._silent: tuple[str, ...] = ()
        self._started: int | None = None

    def step(self, picture: FusedTracks, silences: Mapping[str, float | None]) -> list[Alert]:
        now, gone = picture.stamp, self._watches
        self._watches = {track.id: gone.pop(track.id, _Watch(track)) for track in picture.tracks}
        for track in picture.tracks:
            self._observe(now, self._watches[track.id], track)
        events = [self._end(now, watch, "lost") for watch in gone.values()]
        events += [self._judge(now, watch) for watch in self._watches.values()]
        return [event for event in events if event] + self._cover(now, silences)

    def close(self, now: int) -> list[Alert]:
        """End every open alert as `lost`: the input has ended, or its clock has jumped."""
        alerts = [*(watch.alert for watch in self._watches.values()), *self._coverage.values()]
        self._watches, self._coverage, self._started = {}, {}, None
        return [_ended(alert, now, "lost") for alert in alerts if alert]

    def status(self, now: int) -> SiteStatus:
        """An alarm outranks a silent sensor, which outranks a caution."""
        levels = [watch.alert.level for watch in self._watches.values() if watch.alert]
        alarms, cautions = levels.count("alarm"), levels.count("caution")
        status = SiteStatus(now, "clear", self._mode, alarms, cautions, self._silent)
        if alarms:
            return replace(status, state="alarm")
        if self._silent:
            return replace(status, state="degraded")
        return replace(status, state="caution") if cautions else status

    def _observe(self, now: int, watch: _Watch, track: FusedTrack) -> None:
        watch.track, watch.zones = track, self._airspace.zones_of(track)
        rules, drone, inside = self._rules, track.class_probabilities[DRONE], bool(watch.zones)
        seen = track.state == TrackState.CONFIRMED
        conditions = {
            "likely": inside and drone >= rules.alarm_probability and (seen or track.has_range),
            "possible": inside and drone >= rules.caution_probability,
            "unlikely": drone < rules.alarm_probability / 2,
            "dismissed": drone < rules.caution_probability / 2,
            "left": seen and not inside,
        }
        watch.since = {
            name: watch.since.get(name, now) for name, holds in conditions.items() if holds
        }

    def _judge(self, now: int, watch: _Watch) -> Alert | None:
        before = watch.alert
        for reason in ("left", "dismissed"):
            if watch.held(now, reason, _RELAX_AFTER):
                return self._end(now, watch, reason)
        if watch.held(now, "likely", _ALARM_AFTER):
            level: Level = "alarm"
        elif before:
            level = "caution" if watch.held(now, "unlikely", _RELAX_AFTER) else before.level
        elif self._needs_caution(now, watch) and not self._has_caution_near(watch):
            level = "caution"
        else:
            return None
        alert = self._raise(now, watch, level, before)
        return None if before and (before.level, before.zones) == (level, alert.zones) else alert

    def _needs_caution(self, now: int, watch: _Watch) -> bool:
        stayed = watch.held(now, "possible", self._rules.caution_after * SECOND)
        return stayed and not watch.alert and watch.track.state == TrackState.CONFIRMED

    def _has_caution_near(self, watch: _Watch) -> bool:
        cautioned = (w for w in self._watches.values() if w.alert and w.alert.level == "caution")
        return any(together(watch.track, other.track) for other in cautioned)

    def _end(self, now: int, watch: _Watch, reason: str) -> Alert | None:
        """A flock's caution passes to another of its members, if one needs it."""
        alert, watch.alert = watch.alert, None
        for heir in self._watches.values() if alert and alert.level == "caution" else ():
            if self._needs_caution(now, heir) and together(heir.track, watch.track):
                return self._raise(now, heir, "caution", alert)
        return alert and _ended(alert, now, reason)

    def _raise(self, now: int, watch: _Watch, level: Level, before: Alert | None) -> Alert:
        track = watch.track
        watch.alert = Alert(
            stamp=now,
            id=before.id if before else next(self._ids),
            event="update" if before else "new",
            level=level,
            track_id=track.id,
            label="drone" if level == "alarm" else likeliest(track.class_probabilities),
            drone_probability=float(track.class_probabilities[DRONE]),
            zones=tuple(dict.fromkeys((*(before.zones if before else ()), *watch.zones))),
            sensors=track.sensors,
            sightings=track.sightings,
            reason="",
            mode=self._mode,
        )
        return watch.alert

    def _cover(self, now: int, silences: Mapping[str, float | None]) -> list[Alert]:
        """A sensor not yet heard degrades the status at once, but has a while to start."""
        self._started = now if self._started is None else self._started
        self._silent = tuple(silences)
        back = [name for name in self._coverage if name not in silences]
        events = [_ended(self._coverage.pop(name), now, "restored") for name in back]
        for name, age in silences.items():
            due = age is not None or now - self._started >= _START_UP_GRACE
            if due and name not in self._coverage:
                self._coverage[name] = self._silence(now, name)
                events.append(self._coverage[name])
        return events

    def _silence(self, now: int, sensor: str) -> Alert:
        number = next(self._ids)
        return Alert(
            now, number, "new", "coverage", 0, UNKNOWN, 0.0, (), (sensor,), (), "silent", self._mode
        )


def _ended(alert: Alert, now: int, reason: str) -> Alert:
    return replace(alert, stamp=now, event="end", reason=reason)
