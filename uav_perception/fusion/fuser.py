"""Merges all sensors' observations into one track for each target."""

import itertools
import math
from collections.abc import Iterable

import numpy as np

from uav_perception.datatypes import DRONE, SECOND, Floats, FusedTracks, Integers
from uav_perception.estimation.assignment import assign
from uav_perception.estimation.imm import Imm
from uav_perception.estimation.motion_models import MotionModels
from uav_perception.fusion.geometry import direction, spherical, wrapped
from uav_perception.fusion.observation import (
    AZIMUTH,
    RANGE,
    Comparison,
    Observation,
    Scan,
    compare,
)
from uav_perception.fusion.target import Target

_MODELS = MotionModels(axes=3, accelerations=(0.5, 4.0, 1.0), jerks=(10.0, 2.0), dwell=4.0)
_GATE = 20.0
_LOYALTY = 6.0  # a camera track changes target only for a clearly better one
_WORST_COST = 100.0
_UNKNOWN_ELEVATION = (math.radians(3), math.radians(8))
_UNKNOWN_SPEED = (35.0, 35.0, 6.0)
_SOUND_GATE = 3.0
_NOT_THAT_CLASS = 0.1
_NOWHERE = np.full(9, np.nan), np.full((9, 9), np.nan)


class Fuser:
    """Ranges start 3D tracks. Lines of sight and sounds join one, or stand without a range.

    With `own_ids`, a target takes the identity of the camera track that shows it.
    """

    def __init__(self, *, first_id: int = 1, own_ids: bool = False) -> None:
        self._ids = itertools.count(first_id)
        self._own_ids = own_ids
        self.reset()

    def reset(self) -> None:
        self._imm = _MODELS.empty()
        self._located: list[Target] = []
        self._unlocated: list[Target] = []
        self._now = 0

    def step(self, now: int, scans: Iterable[Scan]) -> FusedTracks:
        self._expire(now)
        if self._located:
            _MODELS.predict(self._imm, (now - self._now) / SECOND)
        self._now = now
        for scan in scans:
            self._note_absences(scan)
            if not scan.observations:
                continue
            if np.isfinite(scan.observations[0].values[RANGE]):
                self._take_plots(scan)
            elif scan.observations[0].track_id is not None:
                self._take_sightings(scan)
            else:
                for observation in scan.observations:
                    self._take_sound(scan, observation)
        self._expire(now)
        estimates = [*zip(*self._imm.combined(), strict=True), *[_NOWHERE] * len(self._unlocated)]
        tracks = [
            target.report(now, *estimate)
            for target, estimate in zip(self._located + self._unlocated, estimates, strict=True)
            if target.confirmed
        ]
        return FusedTracks(now, tuple(sorted(tracks, key=lambda track: track.id)))

    def _expire(self, now: int) -> None:
        """A target that radar has lost lives on, without a range, while another sensor has it."""
        for target in self._located + self._unlocated:
            target.expire(now)
        ranged = np.array([target.ranged for target in self._located], bool)
        unranged = [*self._unlocated, *itertools.compress(self._located, ~ranged)]
        self._unlocated = [target for target in unranged if target.contacts]
        self._located, self._imm = (
            list(itertools.compress(self._located, ranged)),
            self._imm[ranged.nonzero()[0]],
        )

    def _note_absences(self, scan: Scan) -> None:
        alive = {None, *(observation.track_id for observation in scan.observations)}
        for target in self._located:
            target.doubt(scan.sensor)
        for target in self._located + self._unlocated:
            if target.followed_as(scan.sensor) not in alive:
                del target.contacts[scan.sensor.name]

    def _take_plots(self, scan: Scan) -> None:
        comparison = self._compare(scan)
        newness = np.array([0 if target.confirmed else _LOYALTY for target in self._located])
        costs = np.where(comparison.distances < _GATE, comparison.costs + newness[:, None], np.inf)
        rows, columns = assign(costs, _WORST_COST)
        self._update(comparison, rows, columns)
        for row, column in zip(rows, columns, strict=True):
            self._located[row].note(scan, scan.observations[column])
        for column, observation in enumerate(scan.observations):
            if column not in columns:
                self._imm += _start_at(scan.sensor.origin, observation)
                self._located.append(Target(next(self._ids)))
                self._located[-1].note(scan, observation)

    def _take_sightings(self, scan: Scan) -> None:
        owners = {t.followed_as(scan.sensor): t for t in self._located + self._unlocated}
        chosen = self._match_sightings(scan) if self._located else {}
        for column, observation in enumerate(scan.observations):
            owner, target = owners.get(observation.track_id), chosen.get(column)
            if owner in self._unlocated and target:
                self._unlocated.remove(owner)
                target.absorb(owner)
            elif owner in self._unlocated:
                target = owner
            elif (
                owner
                and owner is not target
                and owner.followed_as(scan.sensor) == observation.track_id
            ):
                if (brought := owner.release(scan.sensor)) and target:
                    target.absorb(Target(brought, owner.hits))
                elif brought:
                    self._unlocated.append(target := Target(brought))
            (target or self._new_unlocated(observation)).note(scan, observation)

    def _match_sightings(self, scan: Scan) -> dict[int, Target]:
        """Choose a located target for each line of sight that has one, and refine its track."""
        if np.isnan(scan.observations[0].values[AZIMUTH]):
            return {}
        comparison = self._compare(scan)
        ids = [observation.track_id for observation in scan.observations]
        held = np.array([[t.followed_as(scan.sensor) == i for i in ids] for t in self._located])
        confirmed = np.array([[target.confirmed] for target in self._located])
        near = confirmed & (comparison.distances < np.where(held, _GATE, _GATE / 2))
        far = (confirmed & (comparison.distances > 2 * _GATE)).tolist()
        near &= ~np.array(
            [t.strangers(scan, row) for t, row in zip(self._located, far, strict=True)]
        )
        # A camera cannot make out a drone beyond its reach, so that is a nearer target.
        beyond = (
            np.linalg.norm(self._imm.mean()[:, :3] - scan.sensor.origin, axis=1) > scan.sensor.reach
        )
        near &= ~np.outer(beyond, [seen.classes[DRONE] > 0.5 for seen in scan.observations])
        rows, columns = assign(
            np.where(near, comparison.costs - _LOYALTY * held, np.inf), _WORST_COST
        )
        fresh = np.array([scan.observations[column].fresh for column in columns], bool)
        self._update(comparison, rows[fresh], columns[fresh])
        return {int(column): self._located[row] for row, column in zip(rows, columns, strict=True)}

    def _take_sound(self, scan: Scan, observation: Observation) -> None:
        """Credit a sound to the likeliest target in its direction; never to a known bird."""
        name, loudest = scan.sensor.name, observation.classes.argmax()
        positions = [*self._imm.mean()[:, None, :3], *[None] * len(self._unlocated)]
        own, fits = None, {}
        for target, position in zip(self._located + self._unlocated, positions, strict=True):
            belief = target.classes(without=name)[loudest]
            if set(target.contacts) == {name}:
                own = target
            elif target.contacts and target.confirmed and belief > _NOT_THAT_CLASS:
                points = _line_of_sight(target) if position is None else position
                if (miss := _sound_miss(scan, observation, points)) < _SOUND_GATE:
                    fits[target] = miss**2 / 2 - math.log(belief) - (name in target.contacts)
        source = min(fits, key=fits.__getitem__, default=own) or self._new_unlocated(observation)
        if own and own is not source:
            self._unlocated.remove(own)
            source.absorb(own)
        source.note(scan, observation)

    def _new_unlocated(self, observation: Observation) -> Target:
        own = observation.track_id if self._own_ids else None
        self._unlocated.append(Target(next(self._ids) if own is None else own))
        return self._unlocated[-1]

    def _compare(self, scan: Scan) -> Comparison:
        return compare(scan, *self._imm.combined(), (self._now - scan.time) / SECOND)

    def _update(self, comparison: Comparison, rows: Integers, columns: Integers) -> None:
        jacobians = comparison.jacobians[rows] * comparison.measured[columns, :, None]
        expected = (jacobians @ self._imm[rows].mean()[..., None])[..., 0]
        values = expected + comparison.residuals[rows, columns]
        self._imm.update(rows, values, jacobians, comparison.variances[columns])


def _start_at(origin: Floats, plot: Observation) -> Imm:
    azimuth, elevation, distance, rate = plot.values.tolist()
    errors = plot.errors.copy()
    if math.isnan(elevation):
        elevation, errors[1] = _UNKNOWN_ELEVATION
    outward, leftward = direction(azimuth, elevation), direction(azimuth + math.pi / 2, 0)
    axes = np.column_stack([outward, leftward, np.cross(outward, leftward)])
    mean, speeds = np.zeros(9), np.array(_UNKNOWN_SPEED)
    mean[:3] = origin + distance * outward
    if not math.isnan(rate):
        mean[3:6], speeds[0] = rate * outward, errors[3]
    spreads = np.concatenate([errors[2:3], distance * errors[:2], speeds, np.full(3, 3.0)])
    root = np.kron(np.eye(3), axes) * spreads
    return _MODELS.start(mean[None], (root @ root.T)[None])


def _line_of_sight(target: Target) -> Floats:
    """Points where a target without a range could be; NaN if even its direction is unknown."""
    contact = target.best_contact()
    azimuth, elevation = contact.observation.values[:2]
    distances = contact.sensor.reach * np.geomspace(0.02, 1, 24)[:, None]
    return contact.sensor.origin + distances * direction(azimuth, np.nan_to_num(elevation))


def _sound_miss(scan: Scan, sound: Observation, points: Floats) -> float:
    """The nearest audible point's distance from the sound's bearing, in standard deviations."""
    seen = spherical(points - scan.sensor.origin)
    misses = np.abs(wrapped(seen[:, AZIMUTH] - sound.values[AZIMUTH])) / sound.errors[AZIMUTH]
    return float(np.where(seen[:, RANGE] > scan.sensor.reach, np.inf, np.nan_to_num(misses)).min())
