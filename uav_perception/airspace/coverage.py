"""Alerts for sensors that have failed, with the zones that they leave unwatched."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from uav_perception.airspace.zones import Airspace
from uav_perception.datatypes import SECOND, UNKNOWN, Alert, Mode
from uav_perception.fusion.intake import Failure
from uav_perception.fusion.observation import Sensor

_START_UP_GRACE = 10 * SECOND


class Coverage:
    """A sensor not yet heard degrades the status at once, but has a while to start."""

    def __init__(
        self, airspace: Airspace, sensors: Sequence[Sensor], mode: Mode, ids: Iterator[int]
    ) -> None:
        self.failed: tuple[str, ...] = ()
        self._airspace, self._sensors, self._mode, self._ids = airspace, sensors, mode, ids
        self._open: dict[str, Alert] = {}
        self._started: int | None = None

    def step(self, now: int, failures: Mapping[str, Failure]) -> list[Alert]:
        self._started = now if self._started is None else self._started
        self.failed = tuple(failures)
        back = [part for part in self._open if part not in failures]
        events = [self._open.pop(part).ended(now, "restored") for part in back]
        for part, failure in failures.items():
            before = self._open.get(part)
            if before and before.reason != failure.cause:
                events.append(replace(before, stamp=now, event="update", reason=failure.cause))
            elif not before and (failure.ever_heard or now - self._started >= _START_UP_GRACE):
                events.append(self._raise(now, part, failures))
            else:
                continue
            self._open[part] = events[-1]
        return events

    def close(self, now: int) -> list[Alert]:
        alerts, self._open, self._started = self._open.values(), {}, None
        return [alert.ended(now, "lost") for alert in alerts]

    def _raise(self, now: int, part: str, failures: Mapping[str, Failure]) -> Alert:
        zones = self._airspace.watched_by(failures[part].sensor)
        working = [
            (own, self._airspace.watched_by(sensor))
            for sensor in self._sensors
            for own in sensor.parts
            if own not in failures and not own.endswith(("/mount", "_info"))
        ]
        evidence = []
        for zone in zones:
            others = ", ".join(own for own, watched in working if zone in watched)
            evidence.append(f"{zone}: {f'partly watched by {others}' if others else 'unwatched'}")
        what = (0, UNKNOWN, 0.0, zones, (part,), (), failures[part].cause)
        return Alert(now, next(self._ids), "new", "coverage", *what, self._mode, tuple(evidence))
