"""One finder for several rigs, each of which calls it from its own thread."""

import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future

from uav_perception.detection.finder import Finder, Finds, Shot


class SharedFinder:
    """What arrives while the device is busy makes the next batch, so no rig waits for another."""

    def __init__(self, finder: Finder) -> None:
        self.name, self.card = finder.name, finder.card
        self._finder = finder
        self._waiting: deque[tuple[Sequence[Shot], Future[list[Finds]]]] = deque()
        self._device = threading.Lock()

    def find(self, shots: Sequence[Shot]) -> list[Finds]:
        answer: Future[list[Finds]] = Future()
        self._waiting.append((shots, answer))
        with self._device:
            if not answer.done():
                self._serve([self._waiting.popleft() for _ in range(len(self._waiting))])
        return answer.result()

    def _serve(self, requests: list[tuple[Sequence[Shot], Future[list[Finds]]]]) -> None:
        try:
            found = iter(self._finder.find([shot for shots, _ in requests for shot in shots]))
        except BaseException as error:
            for _, answer in requests:
                answer.set_exception(error)
            raise
        for shots, answer in requests:
            answer.set_result([next(found) for _ in shots])
