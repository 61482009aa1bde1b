"""What the tracker keeps about each track besides its filter, as one array a field."""

from dataclasses import dataclass

import numpy as np

from uav_perception.datatypes import Flags, Floats, Integers


@dataclass
class Roster:
    """Times are in seconds. `evidence` is the log odds that the track is a real target."""

    ids: Integers
    confirmed: Flags
    evidence: Floats
    scores: Floats
    born: Floats
    seen: Floats
    held: Floats
    sure: Floats
    jumped: Floats
    log_sizes: Floats
    size_errors: Floats
    size_gains: Floats
    looks: Floats

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Integers) -> "Roster":
        return Roster(*(column[rows] for column in vars(self).values()))

    def __add__(self, other: "Roster") -> "Roster":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Roster(*map(np.concatenate, pairs))

    def follow_sizes(self, rows: Integers, log_sizes: Floats, learning: float) -> None:
        """Smooth each box's size, the less so while its errors keep their sign."""
        errors = log_sizes - self.log_sizes[rows]
        trend = np.sign((errors * self.size_errors[rows]).sum(axis=1))
        gains = np.minimum(np.maximum(self.size_gains[rows] + learning * trend, 0.1), 0.9)
        # A box far off its size has been cut by an edge, or has really changed: follow it.
        steps = np.maximum(gains[:, None], np.minimum(errors * errors * 12, 0.9))
        self.log_sizes[rows] += steps * errors
        self.size_errors[rows], self.size_gains[rows] = errors, gains
