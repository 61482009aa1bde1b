"""One sensor's lines of sight from scan to scan: which is which, and how fast each turns."""

import numpy as np

from uav_perception.datatypes import Floats, Integers
from uav_perception.estimation.assignment import assign
from uav_perception.fusion.geometry import wrapped

_SMOOTHING = 0.25  # seconds
_SETTLED_AFTER = 0.25


class Leads:
    """Parallel arrays, in order of identity. A lead is kept for `patience` seconds unseen."""

    def __init__(self, patience: float) -> None:
        self._patience, self._next = patience, 0
        self.reset()

    def reset(self) -> None:
        self.ids: Integers = np.zeros(0, np.int64)
        self._rows = np.zeros((0, 7))

    @property
    def angles(self) -> Floats:
        return self._rows[:, :2]

    @property
    def rates(self) -> Floats:
        """NaN for a lead that is too new to have one."""
        return np.where(
            self._rows[:, 4:5] - self._rows[:, 5:6] < _SETTLED_AFTER, np.nan, self._rows[:, 2:4]
        )

    @property
    def seen(self) -> Floats:
        return self._rows[:, 4]

    @property
    def hits(self) -> Floats:
        return self._rows[:, 6]

    def link(
        self, time: float, angles: Floats, *, slack: float, speed: float, steady: bool = False
    ) -> Integers:
        """Identities for bare angles: the nearest lead's within `slack` and `speed`, or new ones.

        With `steady`, leads are not extrapolated, as suits angles that are mostly noise.
        """
        self._expire(time)
        gaps = (time - self.seen)[:, None]
        expected = self.angles if steady else self.angles + np.nan_to_num(self.rates) * gaps
        apart = np.hypot(*np.nan_to_num(wrapped(angles - expected[:, None])).transpose(2, 0, 1))
        rows, columns = assign(apart / (slack + speed * np.abs(gaps)), 1)
        ids = self._next + np.arange(len(angles))
        ids[columns] = self.ids[rows]
        self._next += len(angles)
        return ids

    def follow(self, time: float, ids: Integers, angles: Floats) -> Integers:
        """Take one scan, and return where each of its leads is in the arrays."""
        self._expire(time)
        places = self.ids.searchsorted(ids)
        if len(ids) and (places.max() == len(self.ids) or (self.ids[places] != ids).any()):
            new = ~np.isin(ids, self.ids)
            rows = np.zeros((new.sum(), 7))
            rows[:, :2], rows[:, 4:6] = angles[new], time
            order = np.argsort(every := np.append(self.ids, ids[new]))
            self.ids, self._rows = every[order], np.vstack([self._rows, rows])[order]
            places = self.ids.searchsorted(ids)
        own = self._rows[places]
        gaps, ages = time - own[:, 4:5], time - own[:, 5:6]
        missed = wrapped(angles - own[:, :2]) - own[:, 2:4] * gaps
        own[:, 2:4] += (gaps > 0) * missed / np.maximum(np.minimum(ages, _SMOOTHING + gaps), 1e-3)
        own[:, 2:4][np.isnan(own[:, 2:4])] = 0
        own[:, :2] = np.where(gaps >= 0, angles, own[:, :2])
        own[:, 4] = np.maximum(own[:, 4], time)
        own[:, 6] += 1
        self._rows[places] = own
        return places

    def _expire(self, time: float) -> None:
        if not (kept := time - self.seen <= self._patience).all():
            self.ids, self._rows = self.ids[kept], self._rows[kept]
