"""Which target a sound or a radio signal comes from."""

from collections.abc import Sequence

import numpy as np

from uav_perception.datatypes import Floats, Integers
from uav_perception.estimation.assignment import assign
from uav_perception.fusion.geometry import direction, spherical, wrapped
from uav_perception.fusion.observation import AZIMUTH, NO_LEAD, RANGE, Scan, Sensor
from uav_perception.fusion.targets import ANGLES, Targets

_GATE = 3.5
_NOT_THAT_CLASS = 0.1
_LOYALTY = 3.0
_LAST_RESORT = 20.0  # a target that is seen comes before one that is only heard
_STEPS = np.geomspace(0.02, 1, 24)[:, None]
_BEYOND_REACH = {0: 1.5, 3: 5.0}  # a drone, and a far louder helicopter


def credit(
    scan: Scan, index: int, targets: Targets, sensors: Sequence[Sensor], beliefs: Floats
) -> tuple[Integers, Integers]:
    """Each source goes to the likeliest target in its direction, and never to a known bird.

    `beliefs` are the targets' class probabilities by the other sensors. Returns rows and columns.
    """
    assert scan.words is not None
    others = np.delete(targets.leads, index, axis=1) != NO_LEAD
    rows = np.flatnonzero(
        targets.confirmed & ~targets.dormant & (targets.located | others.any(axis=1))
    )
    seen = spherical(_places(targets, rows, index, sensors) - scan.sensor.origin)[:, :, None]
    loudest = scan.words.argmax(axis=1)
    reach = scan.sensor.reach * np.array(
        [_BEYOND_REACH.get(label, 1) for label in loudest.tolist()]
    )
    apart = np.abs(wrapped(seen[..., AZIMUTH] - scan.values[:, AZIMUTH])) / scan.errors[:, AZIMUTH]
    misses = np.where(seen[..., RANGE] > reach, np.inf, np.nan_to_num(apart)).min(axis=1)
    belief, held = beliefs[rows][:, loudest], targets.leads[rows, index, None] == scan.leads
    costs = misses**2 / 2 - np.log(belief) - _LOYALTY * held
    seeing = np.array([not sensor.hints for sensor in sensors])
    only_heard = ~targets.located[rows] & ~((targets.leads[rows] != NO_LEAD) & seeing).any(axis=1)
    costs += _LAST_RESORT * only_heard[:, None]
    possible = (misses < _GATE + held) & (belief > _NOT_THAT_CLASS)
    own, columns = assign(np.where(possible, costs, np.inf), 100)
    return rows[own], columns


def _places(targets: Targets, rows: Integers, index: int, sensors: Sequence[Sensor]) -> Floats:
    """Points where each target could be: NaN if not even its direction is known."""
    points = targets.imm.mean()[rows, None, :3].repeat(len(_STEPS), 1)
    for place in np.flatnonzero(~targets.located[rows]):
        sights = targets.sights[rows[place]]
        known = (targets.leads[rows[place]] != NO_LEAD) * (
            1 + np.isfinite(sights[:, ANGLES]).sum(axis=1)
        )
        known[index] = 0
        sensor, (azimuth, elevation) = sensors[known.argmax()], sights[known.argmax(), ANGLES]
        points[place] = sensor.origin + sensor.reach * _STEPS * direction(
            azimuth, np.nan_to_num(elevation)
        )
    return points
