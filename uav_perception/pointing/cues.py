"""A fused track as one rig would see it."""

import math

import numpy as np

from uav_perception.datatypes import Cue, FusedTrack
from uav_perception.fusion.geometry import direction, spherical, wrapped
from uav_perception.sitefile.sensors import Rig

_OTHERS_AIM = math.radians(0.4)  # by which the sensor that has it may be off
_HEARD = np.radians([6.0, 6.0])
_USUAL_ELEVATION = math.radians(10)
_ALONG = np.array([0.15, 0.4, 0.7, 1.0])  # shares of a sensor's reach at which it may be
_STEP = 0.1


def cue_for(stamp: int, rig: Rig, track: FusedTrack) -> Cue | None:
    """None if the track has no direction, or is out of the rig's reach."""
    lead = next((seen.track_id for seen in track.sightings if seen.rig == rig.name), 0)
    aim, here = math.hypot(math.radians(rig.aim_error), _OTHERS_AIM), np.array(rig.position)
    if track.has_range:
        offset = track.position - here
        now, later = spherical(np.array([offset, offset + _STEP * track.velocity]))
        distance = max(float(now[2]), 1.0)
        across = direction(now[0] + np.array([math.pi / 2, 0]), np.array([0, now[1] + math.pi / 2]))
        spreads = ((across @ track.covariance[:3, :3]) * across).sum(axis=1) / distance**2
        doubts = np.sqrt(spreads + aim**2) / (max(math.cos(now[1]), 0.05), 1)
        rates = wrapped(later - now)[:2] / _STEP
        cue = Cue(stamp, rig.name, track.id, lead, now[:2], rates, doubts, distance)
        return cue if lead or distance <= rig.reach else None
    if math.isnan(track.azimuth + track.origin[0]):
        return None
    heard = math.isnan(track.elevation)
    ray = direction(track.azimuth, _USUAL_ELEVATION if heard else track.elevation)
    places = spherical(track.origin - here + np.outer(_ALONG * track.reach, ray))
    places = places[(places[:, 2] <= rig.reach) | bool(lead), :2]
    if not len(places):
        return None
    apart = wrapped(places - places[-1])
    doubts = np.hypot(apart.std(axis=0), _HEARD if heard else aim)
    angles = places[-1] + apart.mean(axis=0)
    return Cue(stamp, rig.name, track.id, lead, angles, np.zeros(2), doubts)
