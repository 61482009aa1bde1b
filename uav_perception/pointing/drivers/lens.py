"""Bringing a zoom lens to a share of its travel with few commands."""

import math

_NEAR = 0.01
_SPACING = 0.15  # seconds between commands, which would otherwise crowd out the readings
_STALL = 1.0  # seconds without progress
_REPEATS = 2
_GAIN, _SPEEDS = 5.0, 10


class Lens:
    """A lens that stays short of its target is left there after a few tries."""

    def __init__(self) -> None:
        self._target: float | None = None
        self._travel: float | None = None
        self._mark = math.inf
        self._asked_at = self._progress_at = -math.inf
        self._repeats = 0

    def note(self, travel: float, now: float) -> None:
        self._travel = travel
        if abs(travel - self._mark) > _NEAR / 2:
            self._mark, self._progress_at = travel, now

    def due(self, target: float, now: float) -> bool:
        """Whether to send this position: it is new, or the command was lost or cut short."""
        if target != self._target:
            if now - self._asked_at < _SPACING:
                return False
            self._target, self._repeats = target, 0
        elif self._error(target) and not self.busy(now) and self._repeats < _REPEATS:
            self._repeats = 0 if self._progress_at > self._asked_at else self._repeats + 1
        else:
            return False
        self._asked_at = now
        return True

    def speed(self, target: float, now: float) -> float:
        """The share of full speed, for a lens that takes no positions."""
        if target != self._target:
            self._target, self._asked_at = target, now
        error = self._error(target)
        if not error or not self.busy(now):
            return 0.0
        return math.copysign(math.ceil(min(_GAIN * abs(error), 1) * _SPEEDS) / _SPEEDS, error)

    def busy(self, now: float) -> bool:
        return now - max(self._asked_at, self._progress_at) < _STALL

    def _error(self, target: float) -> float:
        error = 0.0 if self._travel is None else target - self._travel
        return error if abs(error) > _NEAR else 0.0
