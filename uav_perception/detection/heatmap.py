"""Boxes from the finder's maps."""

import cv2
import numpy as np

from uav_perception.datatypes import Floats, Pixels
from uav_perception.inference.backend import Backend

STRIDE = 8
MIN_SCORE = 0.05
MAX_DETECTIONS = 200
_SIDE_MULTIPLE = 32
_MIN_LOGIT = float(np.log(MIN_SCORE / (1 - MIN_SCORE)))


def finder_input(grey: Pixels) -> Pixels:
    """The picture as a batch of one, its right and bottom edges repeated to fit the net."""
    below, beside = (-side % _SIDE_MULTIPLE for side in grey.shape)
    if below or beside:
        grey = cv2.copyMakeBorder(grey, 0, below, 0, beside, cv2.BORDER_REPLICATE)
    return np.ascontiguousarray(grey)[None, None]


def find_boxes(finder: Backend, grey: Pixels) -> tuple[Floats, Floats]:
    """Boxes and scores, best first, in one grey picture."""
    return read_boxes(finder.run(finder_input(grey))[0], *grey.shape[::-1])


def read_boxes(maps: Floats, width: int, height: int) -> tuple[Floats, Floats]:
    """Boxes and scores, best first, of the peaks in one picture's maps (5, rows, columns)."""
    logits = maps[0]
    peaks = (logits >= _MIN_LOGIT) & (logits >= cv2.dilate(logits, np.ones((3, 3), np.uint8)))
    rows, columns = np.nonzero(peaks)
    best = np.argsort(-logits[rows, columns], kind="stable")[:MAX_DETECTIONS]
    rows, columns = rows[best], columns[best]
    values = maps[:, rows, columns].T.astype(float)
    centres = (np.column_stack([columns, rows]) + 0.5 + values[:, 1:3]) * STRIDE
    sizes = np.exp(np.minimum(values[:, 3:5], 5)) * STRIDE
    # A large target can peak twice: drop a centre that lies well inside a better box.
    inside = (np.abs(centres[None] - centres[:, None]) < 0.4 * sizes[:, None]).all(axis=2)
    keep = ~np.triu(inside, 1).any(axis=0) & (centres < (width, height)).all(axis=1)
    boxes = np.hstack([centres - sizes / 2, sizes])
    return boxes[keep], 1 / (1 + np.exp(-values[keep, 0]))
