"""Directions in the site's east-north-up frame."""

import math

import numpy as np

from uav_perception.datatypes import Floats


def yaw_of(heading: float) -> float:
    """Radians anticlockwise from east, for a compass heading in degrees."""
    return math.radians(90 - heading)


def wrapped(angles: Floats) -> Floats:
    return (angles + np.pi) % (2 * np.pi) - np.pi


def direction(azimuth: float, elevation: float) -> Floats:
    level = math.cos(elevation)
    return np.array([level * math.cos(azimuth), level * math.sin(azimuth), math.sin(elevation)])


def spherical(offsets: Floats) -> Floats:
    """Azimuth, elevation and range of each offset."""
    east, north, up = np.moveaxis(offsets, -1, 0)
    level = np.hypot(east, north)
    return np.stack([np.arctan2(north, east), np.arctan2(up, level), np.hypot(level, up)], axis=-1)
