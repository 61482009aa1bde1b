"""Chooses a located target for each row of a scan, and corrects that target's filter."""

from collections.abc import Sequence

import numpy as np

from uav_perception.datatypes import DRONE, Flags, Floats, Integers
from uav_perception.estimation.assignment import choose_pairs
from uav_perception.fusion.comparison import Comparison, compare, rate_misses
from uav_perception.fusion.life_cycle import CONFIRMING_SCORE
from uav_perception.fusion.observation import Scan, Sensor
from uav_perception.fusion.targets import Targets

NO_ROWS: Integers = np.zeros(0, int)
_GATES = {2: 11.0, 4: 20.0, 6: 26.0}  # squared distances, by how many values a sensor gives
_HELD_GATE = 5  # times as wide, for a lead that its target already has
_LOYALTY = 1.0
_SENIORITY = 4.0  # a confirmed target's claim over a new one's
_STRAIN_STEP, _BREAKING_STRAIN = 0.12, 4.0
_UNMISTAKABLE = 7.0  # the gain at which a line of sight may join before it has a rate
_SURE_DRONE = 0.7
_LONG_HELD = 0.9  # of the running share of scans: about two seconds


class Matcher:
    def __init__(self, sensors: Sequence[Sensor]) -> None:
        self._sensors = sensors
        self._estimated: tuple[float, int] | None = None
        self._transponders = np.array([sensor.evidence == "adsb" for sensor in sensors])

    def match(
        self, targets: Targets, scan: Scan, index: int, owners: Integers, now: float
    ) -> tuple[Integers, Integers]:
        """Rows of `targets` and of the scan. `owners` has the row that holds each lead, or -1."""
        open_to_it = targets.located & ~targets.dormant
        rows: Integers = np.flatnonzero(
            open_to_it if scan.sensor.ranges else open_to_it & targets.confirmed
        )
        if not len(rows):
            return NO_ROWS, NO_ROWS
        # Cameras in one step share an estimate: it is only where their bearings are linearised.
        if scan.sensor.ranges or self._estimated != (now, len(targets)):
            self._estimates = targets.estimates()
        means, covariances = self._estimates
        self._estimated = None if scan.sensor.ranges else (now, len(targets))
        pairs = compare(scan, rows, means[rows], covariances[rows], now)
        held, gate = owners[pairs.columns] == pairs.rows, _GATES[len(scan.sensor.biases)]
        possible = (pairs.distances < np.where(held, _HELD_GATE * gate, gate)) & (
            held | (pairs.gains > 0)
        )
        if scan.fresh is not None:
            possible &= scan.fresh[pairs.columns]
        chosen: Integers = np.flatnonzero(possible)
        rows, columns, gains = pairs.rows[chosen], pairs.columns[chosen], pairs.gains[chosen]
        if scan.sights is not None:
            given = (scan.sights[columns, :2], scan.errors[columns], pairs.slopes[chosen])
            misses = rate_misses(*given, means[rows], covariances[rows])
            plain = (np.bincount(columns)[columns] == 1) & (gains > _UNMISTAKABLE)
            fits = np.where(np.isnan(misses), plain, misses < gate)
            misses = np.fmin(np.fmax(misses, 0), 2 * gate)
            fits[held[chosen]] = _bearable(
                targets, index, rows, pairs.distances[chosen] + misses, held[chosen]
            )
            if (
                scan.words is not None
                and (drones := fits & (scan.words[columns, DRONE] > _SURE_DRONE)).any()
            ):
                # One that has followed the aircraft all along is the aircraft, misnamed.
                drones &= self._no_drone(targets, rows, means, scan.sensor)
                drones &= ~held[chosen] | (targets.shares[rows, index] < _LONG_HELD)
                alone = owners[columns[drones]]
                targets.shadowed[alone[alone >= 0]], fits = now, fits & ~drones
            chosen, rows, columns = chosen[fits], rows[fits], columns[fits]
            gains = (gains - misses / 2)[fits]
        gains = (
            np.maximum(gains + _LOYALTY * held[chosen], 0.1) + _SENIORITY * targets.confirmed[rows]
        )
        best = choose_pairs(rows, columns, gains)
        self._correct(targets, index, pairs, chosen[best], means)
        return rows[best], columns[best]

    def _no_drone(self, targets: Targets, rows: Integers, means: Floats, camera: Sensor) -> Flags:
        """Targets that a drone's line of sight must not join: it may be in front of them."""
        known = (targets.words[rows][:, self._transponders, DRONE] < 0.5).any(axis=1)
        beyond = np.linalg.norm(means[rows, :3] - camera.origin, axis=1) > 1.5 * camera.reach
        return np.asarray(known | beyond | targets.aircraft[rows])

    def _correct(
        self, targets: Targets, index: int, pairs: Comparison, chosen: Integers, means: Floats
    ) -> None:
        if not len(chosen):
            return
        rows = pairs.rows[chosen]
        slopes, variances = pairs.slopes[chosen], pairs.variances[chosen]
        matrices = np.zeros((*slopes.shape[:2], 9))
        matrices[..., :6] = slopes
        values = (slopes @ means[rows, :, None])[..., 0] + pairs.residuals[chosen]
        targets.imm.update(rows, values, matrices, variances)
        count, biases = min(slopes.shape[1], 3), self._sensors[index].biases
        placing = slopes[:, :count, :3]
        weighed = (placing / variances[:, :count, None]).swapaxes(1, 2)
        targets.information[rows] += weighed @ placing
        targets.pulls[rows, index, :, :count] += weighed * biases[:count]
        targets.scores[rows] += pairs.gains[chosen]
        targets.confirmed[rows] |= targets.scores[rows] >= CONFIRMING_SCORE


def _bearable(targets: Targets, index: int, rows: Integers, misses: Floats, held: Flags) -> Flags:
    """A lead that is never far off, and never quite right, belongs to a neighbour."""
    rows = rows[held]
    targets.strains[rows, index] += _STRAIN_STEP * (misses[held] - targets.strains[rows, index])
    targets.shares[rows, index] += _STRAIN_STEP * (1 - targets.shares[rows, index])
    return np.asarray(targets.strains[rows, index] < _BREAKING_STRAIN)
