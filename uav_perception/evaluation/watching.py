"""What a site's topics did while they were watched, live or in a bag."""

from dataclasses import dataclass, field

import numpy as np

from uav_perception.datatypes import SECOND


@dataclass
class Traffic:
    """One topic. `problems` are those that only the subscriber can know."""

    arrivals: list[int] = field(default_factory=list)
    stamps: list[int] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    quality: str = ""

    @property
    def rate(self) -> float:
        span = self.arrivals[-1] - self.arrivals[0]
        return (len(self.arrivals) - 1) * SECOND / span if span > 0 else 0.0

    @property
    def longest_gap(self) -> float:
        return float(np.diff(self.arrivals).max(initial=0)) / SECOND

    @property
    def skew(self) -> float:
        """Seconds by which its stamps are behind the clock that received them."""
        return float(np.median(np.subtract(self.arrivals, self.stamps))) / SECOND
