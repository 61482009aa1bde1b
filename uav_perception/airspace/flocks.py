"""Whether two tracks belong to one flock."""

import math
from collections.abc import Iterable

import numpy as np

from uav_perception.datatypes import EVIDENCE, LABELS, FusedTrack
from uav_perception.fusion.geometry import direction

_METRES = 30.0
_DEGREES = 5.0
_SPEED = 5.0  # m/s
_SURELY = 0.8
_BIRD = LABELS.index("bird")
_HEARD = [EVIDENCE.index("sound"), EVIDENCE.index("rf")]


def among_birds(track: FusedTrack, others: Iterable[FusedTrack]) -> bool:
    """Whether it flies in formation with a known bird, and nothing but its looks is against it."""
    return (
        track.has_range
        and bool(np.isnan(track.evidence[_HEARD]).all())
        and any(
            other.has_range
            and other.class_probabilities[_BIRD] > _SURELY
            and together(track, other)
            and np.linalg.norm(track.velocity - other.velocity) < _SPEED
            for other in others
        )
    )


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
