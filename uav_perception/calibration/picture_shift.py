"""How far the middle of a picture has moved."""

import math

import cv2
import numpy as np

from uav_perception.datatypes import Pixels

_WIDTH = 640
_PATCH = 0.3  # of the picture, along the motion; across it, twice that
_ALIKE = 0.8
_PLAIN = 0.6  # grey levels


def shift_between(before: Pixels, after: Pixels, axis: int) -> float:
    """Pixels to the right (axis 0) or down (axis 1); NaN if the patch is not found again."""
    if before.shape != after.shape:
        return math.nan
    factor = max(before.shape[1] // _WIDTH, 1)
    before, after = (
        cv2.blur(own[::factor, ::factor].astype(np.float32), (3, 3)) for own in (before, after)
    )
    before, after = (before.T, after.T) if axis else (before, after)
    height, width = before.shape
    top, left = round(height * (0.5 - _PATCH)), round(width * (1 - _PATCH) / 2)
    slack, window = height // 50, (width - 2 * left, 1)
    # What varies only across the motion, like a level horizon, says nothing about it.
    patch = (before - cv2.blur(before, window))[top : height - top, left : width - left]
    band = (after - cv2.blur(after, window))[top - slack : height - top + slack]
    scores = cv2.matchTemplate(band, patch, cv2.TM_CCOEFF_NORMED).max(axis=0)
    best = int(scores.argmax())
    if patch.std() < _PLAIN or scores[best] < _ALIKE or best in {0, len(scores) - 1}:
        return math.nan
    less, most, more = scores[best - 1 : best + 2].tolist()
    return float(factor * (best - left + (less - more) / (2 * (less - 2 * most + more) or 1)))
