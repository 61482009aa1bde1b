"""Constant velocity, constant acceleration and coordinated turn, in seconds.

All three share one state: position, then velocity, then acceleration, each with one entry per axis.
"""

import math
from dataclasses import dataclass

import numpy as np

from uav_perception.datatypes import Floats
from uav_perception.estimation.imm import Imm

MODES = ("velocity", "acceleration", "turn")
_FASTEST_TURN = 3.0  # rad/s


@dataclass(frozen=True)
class MotionModels:
    """The three models' noises, as spectral densities, and how long a mode lasts.

    `accelerations` is each model's white acceleration (length²/s³). `jerks` is the white jerk
    (length²/s⁵) of the acceleration and turn models.
    """

    axes: int
    accelerations: tuple[float, float, float]
    jerks: tuple[float, float]
    dwell: float
    shares: tuple[float, float, float] = (0.6, 0.2, 0.2)

    def start(self, means: Floats, covariances: Floats) -> Imm:
        return Imm.start(means, covariances, np.array(self.shares))

    def empty(self) -> Imm:
        size = 3 * self.axes
        return self.start(np.zeros((0, size)), np.zeros((0, size, size)))

    def predict(self, imm: Imm, dt: float, scales: Floats | None = None) -> None:
        """Move `imm` on by `dt`. `scales` multiplies each track's process noise."""
        noises = self.noises(dt)
        if scales is not None:
            noises = scales[:, None, None, None] * noises
        imm.predict(self.transitions(imm, dt), noises, self.switching(dt))

    def switching(self, dt: float) -> Floats:
        """Modes relax towards `shares`, so two half steps equal one whole."""
        stay = math.exp(-dt / self.dwell)
        return np.asarray(stay * np.eye(len(MODES)) + (1 - stay) * np.array(self.shares))

    def transitions(self, imm: Imm, dt: float) -> Floats:
        """The turn model obeys a' = -w² v, with each track's rate w = |v x a| / |v|²."""
        axes = self.axes
        velocity, acceleration = imm.means[:, 2, axes : 2 * axes], imm.means[:, 2, 2 * axes :]
        speed2 = (velocity * velocity).sum(axis=1) + 1e-9
        along = (velocity * acceleration).sum(axis=1)
        across2 = (acceleration * acceleration).sum(axis=1) - along * along / speed2
        rate = np.sqrt(np.minimum(np.maximum(across2 / speed2, 1e-8), _FASTEST_TURN**2))
        sine, cosine = np.sin(rate * dt), np.cos(rate * dt)
        blocks = np.empty((len(rate), len(MODES), 3, 3))
        blocks[:] = ((1, dt, dt * dt / 2), (0, 1, dt), (0, 0, 1))
        blocks[:, 0, :, 2] = 0
        turn = blocks[:, 2]
        turn[:, 0, 1] = turn[:, 1, 2] = sine / rate
        turn[:, 1, 1] = turn[:, 2, 2] = cosine
        turn[:, 0, 2] = 2 * (np.sin(rate * dt / 2) / rate) ** 2
        turn[:, 2, 1] = -rate * sine
        return self._per_axis(blocks)

    def noises(self, dt: float) -> Floats:
        t2, t3, t4, t5 = dt**2, dt**3, dt**4, dt**5
        acceleration = ((t3 / 3, t2 / 2, 0), (t2 / 2, dt, 0), (0, 0, 0))
        jerk = ((t5 / 20, t4 / 8, t3 / 6), (t4 / 8, t3 / 3, t2 / 2), (t3 / 6, t2 / 2, dt))
        blocks = np.multiply.outer(self.accelerations, acceleration)
        return self._per_axis(blocks + np.multiply.outer((0, *self.jerks), jerk))

    def drift(self, seconds: Floats) -> Floats:
        """The variance that each model (rows) adds to a position over each of these times."""
        steady = np.outer(self.accelerations, seconds**3 / 3)
        return steady + np.outer((0, *self.jerks), seconds**5 / 20)

    def _per_axis(self, blocks: Floats) -> Floats:
        size = 3 * self.axes
        matrices = np.zeros((*blocks.shape[:-2], size, size))
        for axis in range(self.axes):
            matrices[..., axis :: self.axes, axis :: self.axes] = blocks
        return matrices
