"""Noisy, cluttered radar and acoustic reports of the simulated traffic."""

import math

import numpy as np
from numpy.random import Generator

from uav_perception.datatypes import AcousticReport, RadarPlot, RadarReport
from uav_perception.fusion.geometry import spherical, wrapped, yaw_of
from uav_perception.simulation.traffic import Flight
from uav_perception.sitefile.sensors import Microphone, Radar

_DETECTION_CHANCE = {"drone": 0.9, "bird": 0.8, "airplane": 0.98, "helicopter": 0.98}
_CLUTTER_PER_SCAN = 1.5
_CLUTTER_BOUNDS = ((30, -1.0, 0, -8), (900, 1.0, 0.25, 8))  # range, azimuth, elevation, rate
_LOUDNESS = {"drone": 1.0, "helicopter": 3.0}  # times the microphone's reach
_FALSE_SOUND_CHANCE = 0.01


def radar_report(
    radar: Radar, stamp: int, time: float, flights: list[Flight], rng: Generator
) -> RadarReport:
    angles = np.radians([radar.azimuth_error, radar.elevation_error])
    errors = np.array([radar.range_error, *angles, radar.range_rate_error])
    rows = list(rng.uniform(*_CLUTTER_BOUNDS, (rng.poisson(_CLUTTER_PER_SCAN), 4)))
    for flight in flights:
        if rng.random() < _DETECTION_CHANCE[flight.label]:
            offset = flight.position(time) - radar.position
            azimuth, elevation, distance = spherical(offset)
            rate = offset @ flight.velocity(time) / distance
            azimuth = wrapped(azimuth - yaw_of(radar.heading))
            rows.append(rng.normal([distance, azimuth, elevation, rate], errors))
    plots = sorted(row.tolist() for row in rows)
    return RadarReport(stamp, radar.name, tuple(RadarPlot(*plot) for plot in plots))


def acoustic_report(
    microphone: Microphone, stamp: int, time: float, flights: list[Flight], rng: Generator
) -> AcousticReport:
    """Only the loudest source is heard, and now and then a mower passes for a drone."""
    heard = dict(zip(_LOUDNESS, rng.uniform(0, 0.2, 2).tolist(), strict=True))
    azimuth, loudest = math.nan, 1.0
    if rng.random() < _FALSE_SOUND_CHANCE:
        heard["drone"], azimuth = rng.uniform(0.5, 0.7), rng.uniform(-math.pi, math.pi)
    for flight in flights:
        bearing, _, distance = spherical(flight.position(time) - microphone.position)
        loudness = _LOUDNESS.get(flight.label, 0) * microphone.reach / distance
        if loudness > loudest:
            loudest = loudness
            heard = dict.fromkeys(_LOUDNESS, 0.02)
            heard[flight.label] = float(np.clip(rng.normal(1.2 - 0.7 / loudness, 0.08), 0, 0.98))
            error = rng.normal(0, math.radians(microphone.azimuth_error))
            azimuth = float(wrapped(bearing + error - yaw_of(microphone.heading)))
    return AcousticReport(stamp, microphone.name, heard["drone"], heard["helicopter"], azimuth)
