"""What has just happened, kept in case an alert is about to need it."""

from collections import deque
from collections.abc import Iterator
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Recent(Generic[Item]):
    """The items of the last `span` nanoseconds, as far as they fit in `capacity` bytes."""

    def __init__(self, span: int, capacity: int) -> None:
        self._span, self._room = span, capacity
        self._items: deque[tuple[int, int, Item]] = deque()

    def add(self, time: int, size: int, item: Item) -> None:
        self._items.append((time, size, item))
        self._room -= size
        while self._items and (self._room < 0 or abs(time - self._items[0][0]) > self._span):
            self._room += self._items.popleft()[1]

    def until(self, now: int) -> Iterator[Item]:
        """Without those that are too old because nothing has come since."""
        return (item for time, _, item in self._items if abs(now - time) <= self._span)

    def clear(self) -> None:
        self._room += sum(size for _, size, _ in self._items)
        self._items.clear()
