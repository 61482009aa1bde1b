"""The progress bar."""

import sys
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


def progress(items: Iterable[Item], count: int, unit: str) -> Iterable[Item]:
    """On stderr. A log file gets a line every ten seconds, not ten a second."""
    interval = 0.1 if sys.stderr.isatty() else 10.0
    bar: Iterable[Item] = tqdm(items, total=count or None, unit=f" {unit}", mininterval=interval)
    return bar
