"""What one track's looks add up to."""

import math

import numpy as np

from uav_perception.datatypes import DRONE, LABELS, NO_EVIDENCE
from uav_perception.naming.opinion import CLUTTER, Opinion, softmax

_MEMORY = 8.0  # seconds over which a wrong name fades
_LONG_GAP = 1.2
_KEPT_AFTER_A_GAP = 0.1
_LOOKS_TO_SETTLE = 6.0
_DOUBT = 0.02  # the share of any verdict that is spread over all classes
# A best guess must not dismiss a dot, so this share of a dot's verdict always goes to "drone".
_DOT_FLOOR = 0.11
_DOT_RADII = (1.1, 1.6)


class Evidence:
    """Looks at one target are not independent, so they are averaged and not summed."""

    def __init__(self, seconds: float) -> None:
        self.probabilities = NO_EVIDENCE
        self.last, self._radius = seconds, 0.0
        self._logits, self._weight, self._looks = np.zeros(len(LABELS)), 1e-9, 0.0

    def add(self, seconds: float, look: Opinion, *, maturity: float) -> None:
        """`maturity`, to 1, is the share of a full trace that the look rests on."""
        gap, self.last = max(seconds - self.last, 0), seconds
        # After a gap it may be another target, which must not hide behind the old name.
        kept = math.exp(-gap / _MEMORY) * (_KEPT_AFTER_A_GAP if gap > _LONG_GAP else 1)
        real = 1 - float(look.by_shape[CLUTTER])
        weight = real * min(look.radius, 4) * (0.3 + maturity)
        self._logits = kept * self._logits + weight * look.logits
        self._weight, self._looks = kept * self._weight + weight, kept * self._looks + real
        settled = 1 - math.exp(-self._looks / _LOOKS_TO_SETTLE)
        verdict = softmax(settled * self._logits / self._weight)
        self._radius += (look.radius - self._radius) * weight / self._weight
        floor = np.interp(self._radius, _DOT_RADII, (_DOT_FLOOR, 0))
        self.probabilities = (1 - _DOUBT - floor) * verdict + _DOUBT * NO_EVIDENCE
        self.probabilities[DRONE] += floor
