"""A target's class from all its evidence: the ADBC paper's late fusion, for each track.

Each kind of sensor gives one chance of "drone", held until it is too old (eq. 15). A logistic
regression joins them (eq. 16). Its inputs are log odds against the prior, so that a sensor with
nothing to say adds nothing. Several sensors of one kind are averaged, where eq. 14 would multiply
their doubts: they look at one target with one net, and err together.
"""

from collections.abc import Sequence

import numpy as np
import shapely

from uav_perception.datatypes import DRONE, EVIDENCE, LABELS, NO_EVIDENCE, Flags, Floats
from uav_perception.fusion.observation import NO_LEAD, Sensor
from uav_perception.fusion.targets import Targets
from uav_perception.sitefile.schema import ClassWeights

PRIOR = float(np.log(NO_EVIDENCE[DRONE] / (1 - NO_EVIDENCE[DRONE])))
_SUREST = 0.985
_HELD_FOR = {"camera": 60.0, "motion": 0.0, "sound": 3.0, "rf": 3.0, "adsb": 30.0}
_CAMERA, _MOTION = EVIDENCE.index("camera"), EVIDENCE.index("motion")
_CLEARLY_NOT = -1.15  # under 10%, which a dot never is
_ACQUITTED_AFTER, _ACQUITTAL_FADES = 4.0, 30.0  # seconds
_MOST_DOUBT = 2.8
_TOO_FAST = 42.0  # m/s
_TOO_FAR, _STEADILY = 2.0, 0.95  # times a camera's reach; the share of its scans
_AIRCRAFT = np.array([0.02, 0.01, 0.72, 0.25])
_VEHICLE = np.array([0.04, 0.32, 0.32, 0.32])
_VEHICLE_HEIGHT = 4.0
_OFF_ROAD_FOR = 2.0
_SHADOWED_FOR = 0.6
_IN_SHADOW = 0.5


def log_odds(chances: Floats) -> Floats:
    """The regression's inputs, which are 0 where a chance is NaN."""
    held = chances.clip(1 - _SUREST, _SUREST)
    return np.where(np.isnan(chances), 0, np.log(held / (1 - held)) - PRIOR)


class Classer:
    def __init__(
        self, sensors: Sequence[Sensor], weights: ClassWeights, roads: Sequence[shapely.Geometry]
    ) -> None:
        self._kinds = np.eye(len(EVIDENCE))[
            [*(EVIDENCE.index(s.evidence) for s in sensors), _MOTION]
        ]
        self._limits = np.array([_HELD_FOR[sensor.evidence] for sensor in sensors])
        self._cameras = np.array([sensor.evidence == "camera" for sensor in sensors])
        self._origins = np.array([sensor.origin for sensor in sensors])
        self._too_far = _TOO_FAR * np.array([sensor.reach for sensor in sensors])
        self._weights = np.array([getattr(weights, kind) for kind in EVIDENCE])
        self._bias = PRIOR + weights.bias
        self._roads = shapely.union_all(roads) if roads else None

    def watch(self, targets: Targets, means: Floats, covariances: Floats, seconds: float) -> None:
        """Note which targets are plainly aircraft or no drones, and which have kept to a road."""
        named = np.where(
            self._cameras & (targets.leads != NO_LEAD), targets.words[..., DRONE], np.nan
        )
        cleared = targets.located & (log_odds(named) < _CLEARLY_NOT).any(axis=1)
        targets.acquitted += seconds * (cleared - targets.acquitted / _ACQUITTAL_FADES)
        known, spreads = targets.located & targets.confirmed, covariances.diagonal(0, 1, 2)
        speeds = np.hypot(means[:, 3], means[:, 4]) - 2 * np.sqrt(spreads[:, 3] + spreads[:, 4])
        far = np.linalg.norm(means[:, None, :3] - self._origins, axis=2) > self._too_far
        seen_afar = (far & self._cameras & (targets.shares > _STEADILY)).any(axis=1)
        targets.aircraft |= known & targets.placed & ((speeds > _TOO_FAST) | seen_afar)
        rows = np.flatnonzero(known & (targets.off_road < _OFF_ROAD_FOR))
        if self._roads is not None and len(rows):
            away = shapely.distance(self._roads, shapely.points(means[rows, :2]))
            low = means[rows, 2] < _VEHICLE_HEIGHT + 2.5 * np.sqrt(spreads[rows, 2])
            on_road = low & (away <= 2.5 * np.sqrt(spreads[rows, :2].sum(axis=1)))
            targets.on_road[rows] |= on_road
            change = np.where(on_road, -seconds / 4, seconds)
            targets.off_road[rows] = np.maximum(targets.off_road[rows] + change, 0)

    def onto_roads(self, targets: Targets, means: Floats, classes: Floats) -> None:
        """Move vehicles to the nearest point of a road, which places them better than radar."""
        rows = np.flatnonzero(self._vehicles(targets) & (classes[:, DRONE] < 2 * _VEHICLE[DRONE]))
        if len(rows):
            ways = shapely.shortest_line(self._roads, shapely.points(means[rows, :2]))
            means[rows, :2] = shapely.get_coordinates(ways)[::2]
            means[rows, 2] = means[rows, 2].clip(0, _VEHICLE_HEIGHT / 2)

    def _vehicles(self, targets: Targets) -> Flags:
        return targets.located & targets.on_road & (targets.off_road < _OFF_ROAD_FOR / 2)

    def classes(
        self, targets: Targets, now: float, *, without: int | None = None
    ) -> tuple[Floats, Floats]:
        """Class probabilities, and the chance of "drone" by each kind of evidence alone."""
        # A camera's word that it is a drone stands for as long as the track does.
        current = now - targets.worded <= self._limits
        current |= self._cameras & (targets.words[..., DRONE] > 0.5)
        if without is not None:
            current[:, without] = False
        words = np.full((len(targets), len(self._kinds), len(LABELS)), np.nan)
        words[:, :-1][current] = targets.words[current]
        words[self._vehicles(targets), -1] = _VEHICLE
        words[targets.aircraft, -1] = _AIRCRAFT
        odds, spoken = log_odds(words[..., DRONE]), ~np.isnan(words[..., DRONE])
        # Within a kind, the surer sensor counts for more: another may see only a dot.
        votes = (np.abs(odds) + 1e-3) * spoken
        totals = votes @ self._kinds
        by_kind = (votes * odds) @ self._kinds / np.maximum(totals, 1e-9)
        by_kind[:, _CAMERA] -= _doubt(by_kind[:, _CAMERA], targets.acquitted * targets.located)
        drone = _chance(self._bias + by_kind @ self._weights)
        drone = np.where(
            now - targets.shadowed < _SHADOWED_FOR, np.minimum(drone, _IN_SHADOW), drone
        )
        classes = np.where(spoken[..., None], words + 1e-3, 1).prod(axis=1)
        classes[:, DRONE] = 0
        classes *= ((1 - drone) / classes.sum(axis=1))[:, None]
        classes[:, DRONE] = drone
        classes[~spoken.any(axis=1)] = NO_EVIDENCE
        return classes, np.where(totals > 0, _chance(by_kind + PRIOR), np.nan)


def _doubt(odds: Floats, acquitted: Floats) -> Floats:
    """Against a camera that calls a drone what it had long been sure was none.

    A sure "drone" is left as a caution at least.
    """
    return np.where(
        odds > _CLEARLY_NOT, np.minimum(acquitted / _ACQUITTED_AFTER, 1) * _MOST_DOUBT, 0
    )


def _chance(odds: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-odds)))
