"""What one track's looks add up to: its class, and whether it is only clutter."""

import math

import numpy as np

from uav_perception.datatypes import DRONE, LABELS, NO_EVIDENCE, Floats
from uav_perception.naming.opinion import CLUTTER, Opinion, softmax

_MEMORY = 8.0  # seconds over which a wrong name fades
_SHAPE_MEMORY = 1.5
_LOOKS_TO_SETTLE = 3.0
_DOUBT = 0.02  # the share of any verdict that is spread over all classes
_FADE_AFTER = 4.0
_SCENERY_GRACE = 3.0
_MAY_BE_A_DRONE = 0.35


class Evidence:
    """Looks at one target are not independent, so they are averaged and not summed.

    Clutter is of two kinds. What looks like scenery is clutter unless it crosses the scene. What
    looks like a target is clutter only if it has never moved at all and has no drone's shape, so
    a hovering drone never is.
    """

    def __init__(self, seconds: float) -> None:
        self.probabilities = NO_EVIDENCE
        self._born = self._last = seconds
        self._logits, self._weight, self._looks = np.zeros(len(LABELS)), 1e-9, 0.0
        self._shape, self._shape_weight = np.zeros(len(LABELS) + 1), 0.0
        self._has_moved = False
        self._alive_at = -math.inf

    def add(self, seconds: float, look: Opinion, *, maturity: float) -> None:
        """`maturity`, to 1, is the share of a full trace that the look rests on."""
        gap, self._last = max(seconds - self._last, 0), seconds
        kept, real = math.exp(-gap / _MEMORY), 1 - float(look.by_shape[CLUTTER])
        weight = real * min(look.radius, 4) * (0.3 + maturity)
        self._logits = kept * self._logits + weight * look.logits
        self._weight, self._looks = kept * self._weight + weight, kept * self._looks + real
        kept = math.exp(-gap / _SHAPE_MEMORY)
        self._shape, self._shape_weight = kept * self._shape + look.by_shape, kept * self._shape_weight + 1
        settled = 1 - math.exp(-self._looks / _LOOKS_TO_SETTLE)
        verdict = softmax(settled * self._logits / self._weight)
        self.probabilities = (1 - _DOUBT) * verdict + _DOUBT * NO_EVIDENCE
        if self._by_shape()[CLUTTER] < 0.25 and seconds - self._born > 1:
            self._alive_at = seconds

    def note_travel(self, seconds: float, *, lately: float, ever: float, radius: float, side: float) -> None:
        """Travel is in pixels. A patch of scenery's centroid wanders over its crop, `side` wide."""
        self._has_moved |= ever > 1 + 0.3 * radius
        if lately > 0.7 * side:
            self._alive_at = seconds

    def is_clutter(self, seconds: float) -> bool:
        shape = self._by_shape()
        if shape[CLUTTER] > 0.5:
            return seconds - self._alive_at > _SCENERY_GRACE
        standing = not self._has_moved and seconds - self._born > _FADE_AFTER
        return bool(standing and self._shape_weight and shape[DRONE] < _MAY_BE_A_DRONE)

    def _by_shape(self) -> Floats:
        return self._shape / (self._shape_weight or 1)
