"""Reading a device on a thread of its own, and trying again whenever it fails."""

import logging
import threading
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from uav_perception.errors import InputError

Item = TypeVar("Item")
_PAUSES = (0.25, 2.0)  # seconds before the first new try, and at most
_log = logging.getLogger(__name__)


class Retrying(Generic[Item]):
    """`problem` is empty while items come. Any other kind of error sets `stop`."""

    def __init__(
        self,
        read: Callable[[], Iterator[Item]],
        take: Callable[[Item], None],
        stop: threading.Event,
    ) -> None:
        self.problem = ""
        self._read, self._take, self._stop = read, take, stop
        # A daemon, since a device that hangs must not keep the node from stopping.
        self.thread = threading.Thread(target=self._work, daemon=True)

    def _work(self) -> None:
        pause, logged = _PAUSES[0], ""
        try:
            while not self._stop.is_set():
                try:
                    for item in self._read():
                        if self._stop.is_set():
                            return
                        self.problem, pause = "", _PAUSES[0]
                        self._take(item)
                except InputError as error:
                    self.problem = str(error)
                if self.problem not in {"", logged}:
                    _log.warning("%s", logged := self.problem)
                self._stop.wait(pause)
                pause = min(2 * pause, _PAUSES[1])
        finally:
            self._stop.set()
