"""Where a thermal pixel lies in the RGB picture."""

import numpy as np

from uav_perception.datatypes import Floats

_PRIOR = np.diag([0.2, 0.07]) ** 2
_NOISE = 0.008**2
_GATE = 9.0


class Registration:
    """The given 2x3 map or, without one, a map learnt from targets that both cameras see.

    Learning starts from "both pictures show the same view", and is a Kalman filter on a scale and
    a shift for each axis, in shares of the picture from its middle.
    """

    def __init__(self, given: tuple[float, ...] | None) -> None:
        self._given = None if given is None else np.reshape(given, (2, 3))
        self._fit = np.array([[1.0, 0.0], [1.0, 0.0]])
        self._covariance = np.stack([_PRIOR, _PRIOR])

    def affine(self, ir_size: Floats, rgb_size: Floats) -> Floats:
        if self._given is not None:
            return self._given
        scale, shift = self._fit.T
        offset = rgb_size * (0.5 - scale / 2 + shift)
        return np.column_stack([np.diag(scale * rgb_size / ir_size), offset])

    def learn(self, ir: Floats, rgb: Floats) -> None:
        """Learn from sure targets' centres, in shares of each picture, where they pair uniquely."""
        if self._given is not None or not len(ir) or not len(rgb):
            return
        rows = np.stack([ir - 0.5, np.ones_like(ir)], axis=2)
        spread = np.einsum("nai,aij,naj->na", rows, self._covariance, rows) + _NOISE
        error = rgb[None] - 0.5 - (rows * self._fit).sum(axis=2)[:, None]
        near = (error**2 / spread[:, None]).sum(axis=2) < _GATE
        alone = near & (near.sum(axis=0) == 1) & (near.sum(axis=1, keepdims=True) == 1)
        if not near.any():
            # The fit may have come from two different targets: let it loosen again.
            self._covariance += 0.002 * (_PRIOR - self._covariance)
        elif alone.any():
            index, partner = min(np.argwhere(alone).tolist(), key=lambda at: -spread[at[0]].sum())
            leverage = np.einsum("aij,aj->ai", self._covariance, rows[index])
            gain = leverage / spread[index, :, None]
            self._fit += gain * error[index, partner, :, None]
            self._covariance += 1e-6 * _PRIOR - gain[:, :, None] * leverage[:, None]
