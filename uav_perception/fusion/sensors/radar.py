"""Radar plots as ranges and angles."""

import math

import numpy as np

from uav_perception.datatypes import Floats, RadarReport
from uav_perception.errors import BrokenMessageError
from uav_perception.fusion.geometry import yaw_of
from uav_perception.fusion.observation import AZIMUTH, ELEVATION, RANGE, Observation
from uav_perception.sitefile.sensors import Radar

MAX_PLOTS = 1000
_FURTHEST = 1e6


class RadarSensor:
    reach = math.inf

    def __init__(self, radar: Radar) -> None:
        self.name, self.period, self.parts = radar.name, radar.period, (radar.name,)
        self.origin: Floats = np.array(radar.position)
        self._yaw = yaw_of(radar.heading)
        angles = np.radians([radar.azimuth_error, radar.elevation_error])
        self._errors = np.array([*angles, radar.range_error, radar.range_rate_error])

    def heard(self, report: RadarReport) -> tuple[str, ...]:  # noqa: ARG002
        return self.parts

    def observe(self, report: RadarReport) -> list[Observation]:
        if len(report.plots) > MAX_PLOTS:
            raise BrokenMessageError(
                f"over {MAX_PLOTS} plots in a scan: raise the radar's threshold"
            )
        rows = [(p.azimuth + self._yaw, p.elevation, p.range, p.range_rate) for p in report.plots]
        plots = np.reshape(rows, (-1, 4))
        placed = np.isfinite(plots[:, AZIMUTH]) & (plots[:, RANGE] > 0)
        wild = (np.abs(plots) > _FURTHEST).any(axis=1) | (np.abs(plots[:, ELEVATION]) > np.pi / 2)
        if (wild | ~placed).any():
            raise BrokenMessageError(
                "a plot has an impossible range or angle: publish metres and radians"
            )
        return [Observation(values, self._errors) for values in plots]
