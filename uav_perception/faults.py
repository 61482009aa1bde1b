"""A tally of input that a stage had to drop."""

import logging
from collections import Counter

_log = logging.getLogger(__name__)


class Faults:
    """Counts drops by source, and logs each source's first cause once."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.causes: dict[str, str] = {}

    def summary(self) -> list[str]:
        """For each source: how much was dropped, and the last cause."""
        return [
            f"dropped {n} from {source} ({self.causes[source]})"
            for source, n in self.counts.items()
        ]

    def note(self, source: str, cause: object) -> None:
        if source not in self.causes:
            _log.warning("%s: %s", source, cause)
        self.counts[source] += 1
        self.causes[source] = str(cause)
