"""Which zones a fused track is in, may be in, or is about to enter."""

import math
from dataclasses import dataclass

import numpy as np
import shapely

from uav_perception.datatypes import Floats, FusedTrack
from uav_perception.fusion.geometry import direction
from uav_perception.fusion.observation import Sensor
from uav_perception.sitefile.schema import Site

EVERYWHERE = "everywhere"
_STEP = 0.2  # seconds between the points at which a course is tested


@dataclass(frozen=True)
class Place:
    """`ahead` has the seconds until it enters each zone that it is heading for."""

    inside: tuple[str, ...]
    ahead: dict[str, float]

    def within(self, seconds: float) -> tuple[str, ...]:
        return (*self.inside, *(zone for zone, time in self.ahead.items() if time <= seconds))


@dataclass(frozen=True)
class _Volume:
    name: str
    outline: shapely.Geometry
    floor: float
    ceiling: float

    def holds(self, points: Floats, doubt: float) -> np.ndarray:
        up = np.maximum(points[:, 2], 0)
        at_height = (up >= self.floor - doubt) & (up <= self.ceiling + doubt)
        return np.asarray(at_height & shapely.intersects_xy(self.outline, points[:, :2]))

    def may_hold(self, track: FusedTrack) -> bool:
        """Whether the line of sight, or failing that the sensor's reach, meets it."""
        if math.isnan(track.azimuth):
            return bool(self.outline.distance(shapely.Point(track.origin[:2])) <= track.reach)
        near, far, level = 0.0, track.reach, math.isnan(track.elevation)
        ray = direction(track.azimuth, 0 if level else track.elevation)
        if not level:
            # A camera's aim is not exact, and the ground is no ceiling to it.
            floor = self.floor if self.floor > 0 else self.floor - 0.01 * track.reach
            first, last = sorted(
                (h - track.origin[2]) / (ray[2] or 1e-12) for h in (floor, self.ceiling)
            )
            near, far = max(near, first), min(far, last)
        ends = track.origin[:2] + np.outer((near, far), ray[:2])
        return bool(near < far and self.outline.intersects(shapely.LineString(ends)))


class Airspace:
    """What is not known about a track's place never counts towards its being outside."""

    def __init__(self, site: Site) -> None:
        self._volumes = [
            _Volume(zone.name, zone.outline(site.origin), *zone.heights(site.origin))
            for zone in site.zones
            if zone.region is None
        ]
        self._regions = [(z.name, z.rig, shapely.Polygon(z.region)) for z in site.zones if z.region]
        shapely.prepare([volume.outline for volume in self._volumes])
        self._times = np.arange(0, site.alerts.warning_time + _STEP / 2, _STEP)[:, None]

    def place_of(self, track: FusedTrack) -> Place:
        """A track that no zone can be tested for is `everywhere`."""
        regions = [
            (name, shapely.intersects_xy(outline, seen.x, seen.y) or math.isnan(seen.x))
            for name, rig, outline in self._regions
            for seen in track.sightings
            if seen.rig == rig
        ]
        inside, ahead = [name for name, holds in regions if holds], {}
        if not self._volumes or not (track.has_range or np.isfinite(track.origin[0])):
            return Place(tuple(inside) if regions else (EVERYWHERE,), {})
        if not track.has_range:
            return Place((*inside, *(own.name for own in self._volumes if own.may_hold(track))), {})
        spreads = track.covariance.diagonal()
        # A course that is mostly noise is not projected.
        moving = track.velocity @ track.velocity > 2 * spreads[3:].sum()
        course = track.position + self._times[: None if moving else 1] * track.velocity
        for volume in self._volumes:
            if (held := volume.holds(course, 2 * math.sqrt(spreads[2])))[0]:
                inside.append(volume.name)
            elif held.any():
                ahead[volume.name] = _STEP * int(held.argmax())
        return Place(tuple(inside), ahead)

    def faced_by(self, sensor: Sensor) -> set[str]:
        """Those of its zones that it is turned to just now."""
        away = {
            own.name
            for own in self._volumes
            if (ground := sensor.in_view(own.floor, own.ceiling)) is not None
            and not own.outline.intersects(ground)
        }
        return set(self.watched_by(sensor)) - away

    def watched_by(self, sensor: Sensor) -> tuple[str, ...]:
        """The zones of which it sees some part."""
        regions = [name for name, rig, _ in self._regions if rig == sensor.name]
        if sensor.ground is not None and sensor.ground.is_empty:
            return ()
        if sensor.ground is None or not self._volumes:
            return tuple(regions or [volume.name for volume in self._volumes] or [EVERYWHERE])
        return (*regions, *(v.name for v in self._volumes if v.outline.intersects(sensor.ground)))
