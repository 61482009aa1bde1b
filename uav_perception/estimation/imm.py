"""The interacting multiple model filter, for many tracks at once.

It follows Bar-Shalom, Li and Kirubarajan, "Estimation with Applications to Tracking and
Navigation", section 11.6. Arrays are indexed by track, then model, then state.
"""

from dataclasses import dataclass

import numpy as np

from uav_perception.datatypes import Flags, Floats, Integers

_LEAST_PROBABILITY = 1e-12


def _transposed(matrices: Floats) -> Floats:
    return np.ascontiguousarray(matrices.swapaxes(-1, -2))


def _outer(vectors: Floats) -> Floats:
    return vectors[..., :, None] * vectors[..., None, :]


@dataclass
class Imm:
    """Each model's mean and covariance, and the models' probabilities."""

    means: Floats
    covariances: Floats
    probabilities: Floats

    @classmethod
    def start(cls, means: Floats, covariances: Floats, probabilities: Floats) -> "Imm":
        """Tracks whose models all begin from one estimate."""
        models = len(probabilities)
        return cls(
            np.repeat(means[:, None], models, axis=1),
            np.repeat(covariances[:, None], models, axis=1),
            np.repeat(probabilities[None], len(means), axis=0),
        )

    def __getitem__(self, tracks: Integers | Flags) -> "Imm":
        return Imm(self.means[tracks], self.covariances[tracks], self.probabilities[tracks])

    def __add__(self, other: "Imm") -> "Imm":
        return Imm(
            np.concatenate([self.means, other.means]),
            np.concatenate([self.covariances, other.covariances]),
            np.concatenate([self.probabilities, other.probabilities]),
        )

    def combined(self) -> tuple[Floats, Floats]:
        """Each track's overall mean and covariance."""
        means, covariances = self._blend(self.probabilities[:, None])
        return means[:, 0], covariances[:, 0]

    def positions(self, axes: int) -> Floats:
        """The first `axes` entries of each track's overall mean."""
        return (self.probabilities[:, None] @ self.means[..., :axes])[:, 0]

    def predict(self, transitions: Floats, noises: Floats, switching: Floats) -> None:
        """Mix the models by the Markov matrix `switching`, then x = F x, P = F P F' + Q."""
        joint = switching.T * self.probabilities[:, None]
        self.probabilities = joint.sum(axis=2)
        self.means, self.covariances = self._blend(joint / self.probabilities[..., None])
        self.transform(transitions)
        self.covariances += noises

    def transform(self, matrix: Floats) -> None:
        """Apply a linear map to every model's state."""
        self.means = (matrix @ self.means[..., None])[..., 0]
        self.covariances = matrix @ self.covariances @ _transposed(matrix)

    def update(self, tracks: Integers, values: Floats, matrix: Floats, noises: Floats) -> None:
        """Correct `tracks` by measurements z = H x + v, with v of covariance `noises`.

        `matrix` is one H, or one for each track. Joseph's form keeps P positive for ever.
        """
        means, covariances = self.means[tracks], self.covariances[tracks]
        matrix, noises = matrix[..., None, :, :], noises[:, None]
        residuals = values[:, None, :, None] - matrix @ means[..., None]
        cross = covariances @ _transposed(matrix)
        innovation = matrix @ cross + noises
        inverse = np.linalg.inv(innovation)
        gains = cross @ inverse
        kept = np.eye(means.shape[-1]) - gains @ matrix
        covariances = kept @ covariances @ _transposed(kept) + gains @ noises @ _transposed(gains)
        self.means[tracks] = means + (gains @ residuals)[..., 0]
        self.covariances[tracks] = (covariances + covariances.swapaxes(-1, -2)) / 2
        surprise = (residuals * (inverse @ residuals)).sum(axis=(2, 3))
        surprise += np.linalg.slogdet(innovation)[1]
        likelihoods = np.exp((surprise.min(axis=1, keepdims=True) - surprise) / 2)
        weights = self.probabilities[tracks] * likelihoods
        weights = np.maximum(weights / weights.sum(axis=1, keepdims=True), _LEAST_PROBABILITY)
        self.probabilities[tracks] = weights

    def _blend(self, weights: Floats) -> tuple[Floats, Floats]:
        """Moments of the mixtures in `weights` (track, mixture, model), about the first model."""
        tracks, models, size = self.means.shape
        origin = self.means[:, :1]
        offsets = self.means - origin
        moments = (self.covariances + _outer(offsets)).reshape(tracks, models, size * size)
        blended = weights @ offsets
        second = (weights @ moments).reshape(tracks, weights.shape[1], size, size)
        return origin + blended, second - _outer(blended)
