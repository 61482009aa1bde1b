"""Radar plots as ranges and angles."""

import math

import numpy as np

from uav_perception.datatypes import RadarReport
from uav_perception.errors import BrokenMessageError
from uav_perception.fusion.geometry import sector, yaw_of
from uav_perception.fusion.observation import AZIMUTH, RANGE, Scan, Sensor
from uav_perception.sitefile.sensors import Radar

MAX_PLOTS = 1000
_CLUTTER_STEP = 0.2
_NEW_TARGETS = 0.5  # a second
_LIMITS = np.array([1e6, np.pi / 2, 1e6, 1e6])
# Clutter gathers low, near and slow, so it is taken to be as dense everywhere as it is there.
_CLUTTER_SPREAD = (2.0, 0.3, 1000.0, 20.0)


class RadarSensor(Sensor):
    evidence = "motion"
    ranges = True

    def __init__(self, radar: Radar) -> None:
        self.name, self.period, self.reach = radar.name, radar.period, radar.reach
        self.origin, self.clock, self.frame = np.array(radar.position), radar.clock, radar.frame
        self.ground = sector(self.origin, radar.heading, radar.fov, radar.reach)
        self._turn = np.array([yaw_of(radar.heading), math.radians(radar.tilt), 0, 0])
        angles = np.radians([radar.azimuth_error, radar.elevation_error])
        self._errors = np.array([*angles, radar.range_error, radar.range_rate_error])
        self.biases = np.array([*[math.radians(radar.aim_error)] * 2, radar.range_error / 3, 0])
        self._spread = np.minimum(_CLUTTER_SPREAD, (math.radians(radar.fov), 1, radar.reach, 99))
        self._stated = self._false_plots = radar.clutter
        self.clutter = radar.clutter / float(self._spread.prod())

    def note_unexplained(self, count: int) -> None:
        """In rain or waves there is more clutter than was stated, and new tracks must show more."""
        self._false_plots += _CLUTTER_STEP * (count - self._false_plots)
        self.birth_score = math.log(
            _NEW_TARGETS * self.period / max(self._stated, self._false_plots)
        )

    def observe(self, report: RadarReport, time: float) -> Scan:
        self.check_frame(report.frame)
        if len(report.plots) > MAX_PLOTS:
            raise BrokenMessageError(
                f"over {MAX_PLOTS} plots in a scan: raise the radar's threshold"
            )
        rows = [(p.azimuth, p.elevation, p.range, p.range_rate) for p in report.plots]
        plots = np.array(rows, float).reshape(-1, 4)
        placed = np.isfinite(plots[:, AZIMUTH]) & (plots[:, RANGE] > 0)
        if not placed.all() or (np.abs(plots) > _LIMITS).any():
            raise BrokenMessageError(
                "a plot has an impossible range or angle: publish metres and radians"
            )
        if rows:
            spread = float(self._spread[~np.isnan(plots[0])].prod())
            self.clutter = max(self._stated, self._false_plots) / spread
        return Scan(time, self, plots + self._turn, self._errors[None].repeat(len(plots), 0))
