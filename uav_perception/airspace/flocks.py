"""Whether two tracks belong to one flock."""

import math

import numpy as np

from uav_perception.datatypes import FusedTrack
from uav_perception.fusion.geometry import direction

_METRES = 30.0
_DEGREES = 5.0


def together(one: FusedTrack, other: FusedTrack) -> bool:
    """Close in space or, without ranges, in one rig's view. An unsurveyed view is one flock."""
    if one.has_range and other.has_range:
        return bool(np.linalg.norm(one.position - other.position) < _METRES)
    if not {seen.rig for seen in one.sightings} & {seen.rig for seen in other.sightings}:
        return False
    if one.has_range or other.has_range:
        ranged, sighted = (one, other) if one.has_range else (other, one)
        first = (ranged.position - sighted.origin) / np.linalg.norm(
            ranged.position - sighted.origin
        )
    else:
        first, sighted = direction(one.azimuth, one.elevation), other
    alignment = first @ direction(sighted.azimuth, sighted.elevation)
    return not alignment < math.cos(math.radians(_DEGREES))
