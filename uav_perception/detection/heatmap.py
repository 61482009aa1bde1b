"""Boxes from the default finder's maps."""

import cv2
import numpy as np

from uav_perception.datatypes import LABELS, Floats
from uav_perception.detection.finder import MAX_DETECTIONS, MIN_SCORE, Finds

STRIDE = 8
_MIN_LOGIT = float(np.log(MIN_SCORE / (1 - MIN_SCORE)))


def pick_peaks(maps: Floats) -> Floats:
    """The best peaks in maps (5, rows, columns), as rows of their five values, column and row."""
    logits = maps[0]
    peaks = (logits >= _MIN_LOGIT) & (logits >= cv2.dilate(logits, np.ones((3, 3), np.uint8)))
    rows, columns = np.nonzero(peaks)
    best = np.argsort(-logits[rows, columns], kind="stable")[:MAX_DETECTIONS]
    rows, columns = rows[best], columns[best]
    return np.column_stack([maps[:, rows, columns].T, columns, rows])


def read_peaks(peaks: Floats, size: tuple[int, int]) -> Finds:
    peaks = peaks[peaks[:, 0] >= _MIN_LOGIT].astype(float)
    centres = (peaks[:, 5:] + 0.5 + peaks[:, 1:3]) * STRIDE
    sizes = np.exp(np.minimum(peaks[:, 3:5], 5)) * STRIDE
    # A large target can peak twice: drop a centre that lies well inside a better box.
    inside = (np.abs(centres[None] - centres[:, None]) < 0.4 * sizes[:, None]).all(axis=2)
    keep = ~np.triu(inside, 1).any(axis=0) & (centres < size).all(axis=1)
    boxes = np.hstack([centres - sizes / 2, sizes])[keep]
    return Finds(boxes, 1 / (1 + np.exp(-peaks[keep, 0])), np.zeros((len(boxes), len(LABELS))))
