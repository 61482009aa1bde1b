"""The direction of the loudest source, from a level array: steered response power with PHAT."""

import math
from collections.abc import Sequence

import numpy as np

from uav_perception.acoustics.spectra import FREQUENCIES, spectra_of
from uav_perception.datatypes import Floats

_SPEED_OF_SOUND = 343.0
_BINS = np.flatnonzero((FREQUENCIES > 150) & (FREQUENCIES < 4000))[::2]
_AZIMUTHS = np.radians(np.arange(-180, 180, 2))
_LEVELS = np.cos(np.radians([0, 30, 45, 60, 72]))
_LEAST_COHERENCE = 0.04


class DirectionFinder:
    """`layout` has each channel's place, forward and left, in metres."""

    def __init__(self, layout: Sequence[tuple[float, float]]) -> None:
        towards = np.column_stack([np.cos(_AZIMUTHS), np.sin(_AZIMUTHS)])
        leads: Floats = np.multiply.outer(_LEVELS, towards @ np.transpose(layout)) / _SPEED_OF_SOUND
        phases = math.tau * FREQUENCIES[_BINS, None, None] * leads.reshape(-1, len(layout))
        self._steering = np.exp(1j * phases).astype(np.complex64)

    def azimuth(self, window: Floats) -> float:
        """Radians anticlockwise from forward, or NaN if no direction stands out."""
        own = spectra_of(window)[..., _BINS].transpose(2, 0, 1)
        own = (own / (np.abs(own) + 1e-20)).astype(np.complex64)
        count = own.shape[1]
        cross = (
            own @ own.conj().swapaxes(1, 2) / own.shape[2] * (1 - np.eye(count, dtype=np.float32))
        )
        power = ((self._steering.conj() @ cross) * self._steering).real.sum(axis=(0, 2))
        power /= len(_BINS) * count * (count - 1)
        if power.max() - np.median(power) < _LEAST_COHERENCE:
            return math.nan
        return float(_AZIMUTHS[power.argmax() % len(_AZIMUTHS)])
