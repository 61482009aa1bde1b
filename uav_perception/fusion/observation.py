"""What every kind of sensor is reduced to before it is fused."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from uav_perception.datatypes import NO_EVIDENCE, Floats
from uav_perception.fusion.geometry import spherical, wrapped

AZIMUTH, ELEVATION, RANGE, RANGE_RATE = range(4)


@dataclass(frozen=True)
class Observation:
    """Azimuth, elevation, range and range rate of one target, each NaN where not measured.

    `track_id` is set by a sensor that follows targets itself, and `fresh` is false while it
    coasts.
    """

    values: Floats
    errors: Floats
    evidence: Floats | None = None
    track_id: int | None = None
    fresh: bool = True

    @property
    def classes(self) -> Floats:
        return NO_EVIDENCE if self.evidence is None else self.evidence


class Sensor(Protocol):
    """One file in `fusion/sensors` for each kind. An unsurveyed sensor's origin is NaN."""

    name: str
    origin: Floats
    reach: float
    period: float

    @property
    def parts(self) -> tuple[str, ...]:
        """Names of the parts that can fall silent on their own."""
        ...

    def heard(self, report: Any) -> tuple[str, ...]:
        """The parts that this report shows to be working."""
        ...

    def observe(self, report: Any) -> list[Observation]:
        """Raises `BrokenMessageError` for a report that makes no sense."""
        ...


@dataclass(frozen=True)
class Scan:
    """One report's observations, at a time on the site's clock."""

    time: int
    sensor: Sensor
    observations: list[Observation]


@dataclass(frozen=True)
class Comparison:
    """Observations (columns) against located tracks (rows), linearised for a Kalman update."""

    residuals: Floats
    jacobians: Floats
    variances: Floats
    measured: Floats
    distances: Floats
    costs: Floats


def compare(scan: Scan, means: Floats, covariances: Floats, lag: float) -> Comparison:
    """Compare with where the tracks were `lag` seconds ago, when the scan was measured.

    `distances` are squared Mahalanobis distances. `costs` add how much vaguer than the sensor the
    track is, so that a vague track cannot take a sharp one's plot.
    """
    values = np.array([observation.values for observation in scan.observations])
    errors = np.array([observation.errors for observation in scan.observations])
    measured = np.isfinite(values)
    errors = np.where(measured, errors, 1.0)
    expected, jacobians = _measure(means[:, :3] - lag * means[:, 3:6] - scan.sensor.origin, means)
    jacobians[:, :, 3:6] -= lag * jacobians[:, :, :3]
    residuals = np.where(measured, values - expected[:, None], 0.0)
    residuals[..., AZIMUTH] = wrapped(residuals[..., AZIMUTH])
    noises = np.eye(4) * errors[:, None] ** 2
    spreads = (jacobians @ covariances @ jacobians.swapaxes(1, 2))[:, None]
    spreads = spreads * (measured[:, None] & measured[..., None]) + noises
    distances = (residuals * np.linalg.solve(spreads, residuals[..., None])[..., 0]).sum(axis=2)
    vagueness = np.linalg.slogdet(spreads)[1] - 2 * np.log(errors).sum(axis=1)
    return Comparison(
        residuals, jacobians, errors**2, measured * 1.0, distances, distances + vagueness
    )


def _measure(offsets: Floats, means: Floats) -> tuple[Floats, Floats]:
    angles = spherical(offsets)
    azimuth, elevation, distance = angles[:, 0], angles[:, 1], np.maximum(angles[:, 2:], 1.0)
    outward = offsets / distance
    leftward = np.column_stack([-np.sin(azimuth), np.cos(azimuth), np.zeros_like(azimuth)])
    rate = (outward * means[:, 3:6]).sum(axis=1, keepdims=True)
    jacobians = np.zeros((len(means), 4, means.shape[1]))
    jacobians[:, AZIMUTH, :3] = leftward / np.maximum(distance * np.cos(elevation)[:, None], 1.0)
    jacobians[:, ELEVATION, :3] = np.cross(outward, leftward) / distance
    jacobians[:, RANGE, :3] = jacobians[:, RANGE_RATE, 3:6] = outward
    jacobians[:, RANGE_RATE, :3] = (means[:, 3:6] - rate * outward) / distance
    return np.hstack([angles, rate]), jacobians
