"""Checks reports as they arrive, holds them for the next fusion step and notices silence."""

from collections.abc import Iterable

from uav_perception.clocks import SiteClock
from uav_perception.datatypes import SECOND, Report, Tracks
from uav_perception.errors import BrokenMessageError
from uav_perception.faults import Faults
from uav_perception.fusion.observation import Scan, Sensor

_SHORTEST_SILENCE = 1.5
_MISSED_PERIODS = 2.5


class Intake:
    """Silence is judged by when reports arrive, so a sensor's own clock cannot hide it."""

    def __init__(self, sensors: Iterable[Sensor]) -> None:
        self.faults = Faults()
        self.clock = SiteClock()
        self._sensors = {sensor.name: sensor for sensor in sensors}
        self._scans: list[Scan] = []
        self._heard: dict[str, int] = {}

    def add(self, report: Report, now: int) -> None:
        name = report.view.rig if isinstance(report, Tracks) else report.sensor
        try:
            if name not in self._sensors:
                raise BrokenMessageError("not in the site file: give every node the same one")
            sensor = self._sensors[name]
            observations = sensor.observe(report)
            placed = self.clock.place(name, report.stamp, now)
            if placed is None:
                raise BrokenMessageError("a stamp is over 1 s out of line: synchronise the clocks")
        except BrokenMessageError as error:
            self.faults.note(name, error)
            return
        if isinstance(report, Tracks):
            # Successive track lists are filtered from the same pictures: the newest says it all.
            self._scans = [scan for scan in self._scans if scan.sensor is not sensor]
        self._scans.append(Scan(placed.time, sensor, observations))
        self._heard.update(dict.fromkeys(sensor.heard(report), now))

    def take(self) -> list[Scan]:
        """The scans since the last call, in (stamp, sensor) order."""
        scans, self._scans = self._scans, []
        return sorted(scans, key=lambda scan: (scan.time, scan.sensor.name))

    def reset(self) -> None:
        self._scans.clear()
        self._heard.clear()

    def silences(self, now: int) -> dict[str, float | None]:
        """Seconds since each silent part's last usable report; None if there never was one."""
        silent: dict[str, float | None] = {}
        for sensor in self._sensors.values():
            limit = max(_SHORTEST_SILENCE, _MISSED_PERIODS * sensor.period)
            for part in sensor.parts:
                age = (now - self._heard[part]) / SECOND if part in self._heard else None
                if age is None or age > limit:
                    silent[part] = age
        return silent
