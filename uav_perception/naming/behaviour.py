"""What a target does, as a few numbers: its hot spots, flicker and flight.

Size and brightness are left out: in public data they tell the scene, and not the class.
"""

import numpy as np

from uav_perception.datatypes import FEATURES, Band, Floats
from uav_perception.naming.trace import (
    CONTRAST,
    LOG_MASS,
    LOG_RADIUS,
    SKEW,
    STEADIED,
    STRETCH,
    TIME,
    X,
    Y,
)

TRACE_LENGTH = 45


def behaviour(trace: Floats, band: Band) -> Floats:
    """Features of a trace's rows, each of about unit spread. Lengths are in target radii."""
    count, times = len(trace), trace[:, TIME] - trace[:, TIME].mean()
    means = trace.mean(axis=0)
    radius = np.exp(means[LOG_RADIUS])
    thermal = band == "ir"
    features = np.zeros(FEATURES, np.float32)
    features[:4] = (
        thermal,
        2
        * (
            means[LOG_MASS]
            - 2 * means[LOG_RADIUS]
            - np.log(np.abs(trace[:, CONTRAST]).mean())
            - 0.8
        ),
        3 * means[STRETCH] - 1,
        3 * abs(means[SKEW]),
    )
    if count < 6:
        return features
    slopes = times @ trace / (times @ times)
    off_line = trace - means - np.outer(times, slopes)
    wander = np.sqrt((off_line * off_line).mean(axis=0))
    # Wing beats move these from frame to frame, smoothly; noise moves them too, but not smoothly.
    steps = np.diff(trace[:, [LOG_MASS, LOG_RADIUS, STRETCH, SKEW]], axis=0)
    flicker = np.abs(steps).mean(axis=0)
    smoothness = (steps[1:] * steps[:-1]).sum() / ((steps * steps).sum() + 1e-6)
    speed = np.hypot(slopes[X], slopes[Y])
    heading = np.array([slopes[X] ** 2 - slopes[Y] ** 2, 2 * slopes[X] * slopes[Y]]) / (
        speed**2 + 1
    )
    features[4:] = (
        count / TRACE_LENGTH,
        means[STEADIED],
        np.log(speed / radius + 0.3) - 1.5,
        np.log(np.hypot(wander[X], wander[Y]) / radius + 0.02) + 1.5,
        np.log(wander[Y] / radius + 0.02) + 2,
        np.log(abs(slopes[Y]) / radius + 0.2),
        3 * heading @ means[[STRETCH, SKEW]],
        np.log(flicker[0] + 0.005) + 3,
        np.log(flicker[1] + 0.005) + 3.5,
        np.log(flicker[2] + flicker[3] + 0.01) + 2.5,
        np.log(wander[STRETCH] + wander[SKEW] + 0.01) + 2,
        4 * smoothness + 1,
    )
    return features
