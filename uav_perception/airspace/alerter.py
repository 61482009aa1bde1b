"""The alert stage: fused tracks and silent sensors in, alerts and the site status out."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace

from uav_perception.airspace.zones import Airspace
from uav_perception.datatypes import (
    DRONE,
    SECOND,
    UNKNOWN,
    Alert,
    Event,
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

    since: dict[str, int]
    alert: Alert | None = None

    def observe(self, now: int, **conditions: bool) -> None:
        self.since = {
            name: self.since.get(name, now) for name, holds in conditions.items() if holds
        }

    def held(self, now: int, condition: str, duration: float) -> bool:
        return condition in self.since and now - self.since[condition] >= duration


class Alerter:
    """One alert for each intrusion or silent sensor: `new`, perhaps `update`s, then `end`.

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
        now = picture.stamp
        gone = self._watches
        self._watches = {track.id: gone.pop(track.id, _Watch({})) for track in picture.tracks}
        events = [self._judge(now, track, self._watches[track.id]) for track in picture.tracks]
        events += [_ended(watch.alert, now, "lost") for watch in gone.values() if watch.alert]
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

    def _judge(self, now: int, track: FusedTrack, watch: _Watch) -> Alert | None:
        zones, drone = self._airspace.zones_of(track), float(track.class_probabilities[DRONE])
        rules, before = self._rules, watch.alert
        watch.observe(
            now,
            likely=bool(zones) and drone >= rules.alarm_probability,
            possible=bool(zones) and drone >= rules.caution_probability,
            unlikely=drone < rules.alarm_probability / 2,
            ruled_out=drone < rules.caution_probability / 2,
            outside=not zones and track.state == TrackState.CONFIRMED,
        )
        for condition, reason in (("outside", "left"), ("ruled_out", "dismissed")):
            if before and watch.held(now, condition, _RELAX_AFTER):
                watch.alert = None
                return _ended(before, now, reason)
        level = self._level(now, track, watch)
        if level is None:
            return None
        zones = tuple(dict.fromkeys((*(before.zones if before else ()), *zones)))
        watch.alert = Alert(
            stamp=now,
            id=before.id if before else next(self._ids),
            event="update" if before else "new",
            level=level,
            track_id=track.id,
            label="drone" if level == "alarm" else likeliest(track.class_probabilities),
            drone_probability=drone,
            zones=zones,
            sensors=track.sensors,
            sightings=track.sightings,
            reason="",
            mode=self._mode,
        )
        return None if before and (before.level, before.zones) == (level, zones) else watch.alert

    def _level(self, now: int, track: FusedTrack, watch: _Watch) -> Level | None:
        if watch.held(now, "likely", _ALARM_AFTER):
            return "alarm"
        if watch.alert:
            return "caution" if watch.held(now, "unlikely", _RELAX_AFTER) else watch.alert.level
        stayed = watch.held(now, "possible", self._rules.caution_after * SECOND)
        return "caution" if stayed and track.state == TrackState.CONFIRMED else None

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
        new: Event = "new"
        number = next(self._ids)
        return Alert(
            now, number, new, "coverage", 0, UNKNOWN, 0.0, (), (sensor,), (), "silent", self._mode
        )


def _ended(alert: Alert, now: int, reason: str) -> Alert:
    return replace(alert, stamp=now, event="end", reason=reason)
