"""The tracker's answer for one frame."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uav_perception.datatypes import Flags, Floats, Integers
from uav_perception.estimation.imm import Imm
from uav_perception.estimation.motion_models import MotionModels

PATH_TIMES = np.array([0.25, 0.5, 1.0])


@dataclass
class TrackTable:
    """One row a track. Boxes are left, top, width, height.

    `detections` is the index of the box that each track took, or -1. `shown` marks the confirmed
    tracks whose box is likely to be right: those detected, and those coasting with little doubt.
    """

    ids: Integers
    boxes: Floats
    scores: Floats
    detections: Integers
    confirmed: Flags
    shown: Flags
    imm: Imm
    models: MotionModels

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def estimates(self) -> tuple[Floats, Floats]:
        """Means and covariances of centre x, y and velocity x, y."""
        means, covariances = self.imm.combined()
        return means[:, :4], covariances[:, :4, :4]

    @cached_property
    def paths(self) -> Floats:
        """For each track and `PATH_TIMES`: seconds ahead, x, y, and their standard deviations."""
        means, covariances = self.estimates
        ahead = PATH_TIMES[:, None]
        own, shared = covariances.diagonal(0, 1, 2)[:, None], covariances.diagonal(2, 1, 2)[:, None]
        drift = self.imm.probabilities @ self.models.drift(PATH_TIMES)
        paths = np.empty((len(self), len(PATH_TIMES), 5))
        paths[..., 0] = PATH_TIMES
        paths[..., 1:3] = means[:, None, :2] + ahead * means[:, None, 2:]
        variances = own[..., :2] + ahead * (2 * shared + ahead * own[..., 2:])
        paths[..., 3:] = np.sqrt(variances + drift[..., None])
        return paths
