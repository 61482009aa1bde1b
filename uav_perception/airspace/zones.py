"""Which zones a fused track is in, or may be in."""

import math
from collections.abc import Iterable

import numpy as np
import shapely

from uav_perception.datatypes import FusedTrack
from uav_perception.fusion.geometry import direction
from uav_perception.sitefile.places import Zone

EVERYWHERE = "everywhere"


class Airspace:
    """What is not known about a track's place never counts towards its being outside."""

    def __init__(self, zones: Iterable[Zone]) -> None:
        self._zones = [(zone, shapely.Polygon(zone.polygon)) for zone in zones]
        shapely.prepare([outline for _, outline in self._zones])

    def zones_of(self, track: FusedTrack) -> tuple[str, ...]:
        """With no zones, or seen by an unsurveyed camera, a track is always inside."""
        if not self._zones or np.isnan(track.origin).any():
            return (EVERYWHERE,)
        test = _holds if track.has_range else _may_hold
        return tuple(zone.name for zone, outline in self._zones if test(zone, outline, track))


def _holds(zone: Zone, outline: shapely.Polygon, track: FusedTrack) -> bool:
    east, north, up = track.position
    doubt = 2 * math.sqrt(track.covariance[2, 2])
    at_height = zone.heights(None)[0] - doubt <= max(up, 0) <= zone.heights(None)[1] + doubt
    return bool(at_height and shapely.intersects_xy(outline, east, north))


def _may_hold(zone: Zone, outline: shapely.Polygon, track: FusedTrack) -> bool:
    """Whether the line of sight, or failing that the sensor's reach, meets the zone."""
    if math.isnan(track.azimuth):
        return bool(outline.distance(shapely.Point(track.origin[:2])) <= track.reach)
    near, far = 0.0, track.reach
    ray = direction(track.azimuth, float(np.nan_to_num(track.elevation)))
    if not math.isnan(track.elevation):
        heights = np.array([zone.heights(None)[0], zone.heights(None)[1]]) - track.origin[2]
        first, last = sorted(heights / (ray[2] or 1e-12))
        near, far = max(near, first), min(far, last)
    ends = track.origin[:2] + np.outer((near, far), ray[:2])
    return bool(near < far and outline.intersects(shapely.LineString(ends)))
