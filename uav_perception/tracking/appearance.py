"""Appearance vectors from the crops that the detector sends."""

from collections.abc import Sequence

import cv2
import numpy as np

from uav_perception.datatypes import BANDS, Detection, Floats

_SIDE = 12
_PIXELS_FOR_FULL_TRUST = (15.0, 100.0)
_offsets = np.linspace(-1, 1, _SIDE)
_TAPER = np.clip(2 - 2 * np.hypot.outer(_offsets, _offsets), 0, 1).ravel().astype(np.float32)


def looks_of(detections: Sequence[Detection]) -> Floats:
    """Each detection's contrast pattern in each band. Its length, to 1, grows with its pixels."""
    looks = np.zeros((len(detections), len(BANDS), _SIDE * _SIDE), np.float32)
    for index, detection in enumerate(detections):
        for crop in detection.crops:
            small = cv2.resize(crop.pixels, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).ravel()
            pattern = (small - np.float32(np.sort(small)[len(small) // 2])) * _TAPER
            energies = pattern * pattern
            if (energy := float(energies.sum())) > 0:
                pixels = energy**2 / float(energies @ energies) * (crop.side / _SIDE) ** 2
                trust = np.interp(pixels, _PIXELS_FOR_FULL_TRUST, (0, 1))
                looks[index, BANDS.index(crop.band)] = pattern * (trust / energy) ** 0.5
    return looks
