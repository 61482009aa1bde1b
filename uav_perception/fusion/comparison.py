"""A scan against the located targets: which pairs are possible, and how likely each is."""

import math
from dataclasses import dataclass

import numpy as np

from uav_perception.datatypes import Flags, Floats, Integers
from uav_perception.fusion.geometry import wrapped
from uav_perception.fusion.observation import AZIMUTH, Scan

_WIDEST = 8.0  # standard deviations in any one value
_MANOEUVRE = 2.0  # m/s², unknown over the time by which a scan is late
_RATE_LAG = 0.3  # seconds by which a line of sight's smoothed rate is old
_LOG_TAU = math.log(math.tau)


@dataclass(frozen=True)
class Comparison:
    """A row for each possible pair of a target (`rows`) and one of the scan's (`columns`).

    `distances` are squared Mahalanobis distances, and `gains` the log of how much likelier the
    pair is than clutter. What was not measured has a residual and slopes of 0.
    """

    rows: Integers
    columns: Integers
    residuals: Floats
    slopes: Floats
    variances: Floats
    distances: Floats
    gains: Floats

    def __getitem__(self, chosen: Flags | Integers) -> "Comparison":
        if chosen.dtype == bool and chosen.all():
            return self
        return Comparison(*(column[chosen] for column in vars(self).values()))


def compare(
    scan: Scan, rows: Integers, means: Floats, covariances: Floats, now: float
) -> Comparison:
    """Compare with where the targets in `rows` were when the scan was measured."""
    sensor, lag = scan.sensor, now - scan.time
    expected, slopes = sensor.measure(means[:, :3] - lag * means[:, 3:], means[:, 3:])
    # What they might have done since is added to the measurement's noise.
    unknown = np.square(slopes) @ np.array(
        [(_MANOEUVRE * lag * lag / 2) ** 2] * 3 + [(_MANOEUVRE * lag) ** 2] * 3
    )
    slopes[:, :, 3:] -= lag * slopes[:, :, :3]
    spreads = slopes @ covariances @ slopes.swapaxes(1, 2)
    noises = scan.errors**2 + sensor.biases**2
    apart = scan.values - expected[:, None]
    if sensor.angular:
        apart[..., AZIMUTH] = wrapped(apart[..., AZIMUTH])
    widths = (spreads.diagonal(0, 1, 2) + unknown)[:, None] + noises
    far = (apart * apart > _WIDEST**2 * widths).any(axis=2) | np.isnan(scan.values[:, 0])
    own, columns = np.nonzero(~far)
    residuals, slopes, spreads = apart[own, columns], slopes[own], spreads[own]
    variances, count = noises[columns] + unknown[own], residuals.shape[1]
    if (missing := np.isnan(residuals)).any():
        residuals[missing], slopes[missing], variances[missing] = 0, 0, 1 / math.tau
        spreads *= ~(missing[:, None] | missing[..., None])
    spreads.reshape(len(own), count * count)[:, :: count + 1] += variances
    distances = (residuals * np.linalg.solve(spreads, residuals[..., None])[..., 0]).sum(axis=1)
    surprise = distances + np.log(np.linalg.det(spreads)) + count * _LOG_TAU
    gains = -0.5 * surprise - math.log(sensor.clutter)
    return Comparison(rows[own], columns, residuals, slopes, variances, distances, gains)


def rate_misses(
    rates: Floats, errors: Floats, slopes: Floats, means: Floats, covariances: Floats
) -> Floats:
    """Squared distances between how lines of sight turn, and how their targets would make them.

    Biases have no part in a rate, so this tells apart targets that their bearings cannot. It is NaN
    for a line that is too new to have a rate.
    """
    turning = slopes[:, :, :3]
    apart = rates - (turning @ means[:, 3:, None])[..., 0]
    spread = ((turning @ covariances[:, 3:, 3:]) * turning).sum(axis=2)
    spread += np.square(turning).sum(axis=2) * (_MANOEUVRE * _RATE_LAG) ** 2
    spread += np.square(errors / _RATE_LAG) + np.square(0.1 * rates)
    return np.asarray((apart * apart / spread).sum(axis=1))
