"""Sound as a class hint, with a rough bearing if there is an array."""

import math

import numpy as np

from uav_perception.datatypes import AcousticReport, Floats
from uav_perception.errors import BrokenMessageError
from uav_perception.fusion.geometry import yaw_of
from uav_perception.fusion.observation import Observation
from uav_perception.sitefile.sensors import Microphone

_AUDIBLE = 0.5
_STRONGEST_ODDS = 3.0  # sound alone makes "drone" an even bet: a caution, never an alarm


class AcousticSensor:
    def __init__(self, microphone: Microphone) -> None:
        self.name, self.period, self.reach = microphone.name, microphone.period, microphone.reach
        self.parts = (microphone.name,)
        self.origin: Floats = np.array(microphone.position)
        self._yaw = yaw_of(microphone.heading)
        self._errors = np.array([math.radians(microphone.azimuth_error), np.nan, np.nan, np.nan])

    def heard(self, report: AcousticReport) -> tuple[str, ...]:  # noqa: ARG002
        return self.parts

    def observe(self, report: AcousticReport) -> list[Observation]:
        if not (0 <= report.drone <= 1 and 0 <= report.helicopter <= 1) or math.isinf(
            report.azimuth
        ):
            raise BrokenMessageError(
                "a report has an impossible probability or angle: publish 0 to 1, and radians"
            )
        if max(report.drone, report.helicopter) < _AUDIBLE:
            return []
        odds = _STRONGEST_ODDS ** np.array([report.drone, 0, 0, report.helicopter])
        values = np.array([report.azimuth + self._yaw, np.nan, np.nan, np.nan])
        return [Observation(values, self._errors, odds / odds.sum())]
