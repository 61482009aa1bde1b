"""The simulated airport: traffic, and everything a site's sensors would say about it."""

import heapq
import itertools
import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from uav_perception.datatypes import SECOND, Frame, Input
from uav_perception.errors import InputError
from uav_perception.simulation.cameras import SimulatedRig
from uav_perception.simulation.reports import acoustic_report, radar_report
from uav_perception.simulation.traffic import ROUND, Flight, flights_of_round
from uav_perception.sitefile.schema import Site
from uav_perception.sitefile.sensors import Microphone, Radar, Rig

FRAME_RATE = 30
BAG_EPOCH = 1_767_268_800 * SECOND
"""Noon on 2026-01-01, UTC. A stamp of zero would mean "not stamped" to ROS."""

_flights_of_round = lru_cache(maxsize=4)(flights_of_round)


class Airport:
    """The same seed and site give the same scene and the same noise."""

    def __init__(self, site: Site, seed: int) -> None:
        self._site, self._seed = site, seed
        self._rigs = {}
        for index, rig in enumerate(site.rigs):
            if rig.position is None or rig.mount:
                raise InputError(f"cannot simulate {rig.name}: give it a position and no mount")
            self._rigs[rig.name] = SimulatedRig(rig, np.random.default_rng([seed, index, 1]))

    def flights(self, time: float) -> list[Flight]:
        """What is in the air `time` seconds after the start."""
        number = int(time // ROUND)
        rounds = (_flights_of_round(self._seed, n) for n in range(max(number - 1, 0), number + 1))
        return [f for f in itertools.chain(*rounds) if 0 <= time - f.start <= f.duration]

    def count(self, seconds: float) -> int:
        """How many messages `inputs` gives in that time."""
        return sum(
            math.ceil(seconds / _period(sensor))
            * (len(sensor.cameras) if isinstance(sensor, Rig) else 1)
            for sensor in self._site.sensors
        )

    def inputs(self, start: int, seconds: float = math.inf) -> Iterator[tuple[int, Input]]:
        """Every sensor's output with its stamp, in order, from the stamp `start`."""
        sensors = self._site.sensors
        noise = [np.random.default_rng([self._seed, index, 2]) for index in range(len(sensors))]
        schedules = [_schedule(sensor, index, seconds) for index, sensor in enumerate(sensors)]
        for offset, index, count in heapq.merge(*schedules):
            sensor, stamp, time = sensors[index], start + offset, offset / SECOND
            flights = self.flights(time)
            if isinstance(sensor, Radar):
                yield stamp, radar_report(sensor, stamp, time, flights, noise[index])
            elif isinstance(sensor, Microphone):
                yield stamp, acoustic_report(sensor, stamp, time, flights, noise[index])
            else:
                for band in sensor.cameras:
                    picture = self._rigs[sensor.name].picture(band, count, time, flights)
                    yield stamp, Frame(sensor.name, band, stamp, picture)


def _schedule(
    sensor: Rig | Radar | Microphone, index: int, seconds: float
) -> Iterator[tuple[int, int, int]]:
    for count in itertools.count():
        offset = round(count * _period(sensor) * SECOND)
        if offset >= seconds * SECOND:
            return
        yield offset, index, count


def _period(sensor: Rig | Radar | Microphone) -> float:
    return 1 / FRAME_RATE if isinstance(sensor, Rig) else sensor.period
