"""A microphone or an array in, `AcousticReport` out."""

import threading
import time
from collections.abc import Iterator
from pathlib import Path

from uav_perception.acoustics.listener import Listener, windows
from uav_perception.datatypes import SECOND, AcousticReport
from uav_perception.nodes.source import SourceNode
from uav_perception.recordings.footage import public_name
from uav_perception.recordings.sound import read_sound


class AcousticNode(SourceNode):
    """A file is played at its own speed, and then again."""

    def __init__(self, name: str, stop: threading.Event) -> None:
        super().__init__(name, stop, "microphones")
        self._listener = Listener(self.site.inference.sound_model, self.sensor.layout)

    def reports(self) -> Iterator[AcousticReport]:
        own, began = self.sensor, time.monotonic()
        sound = read_sound(own.source, channels=len(own.layout))
        for count, window in enumerate(windows(sound, own.period)):
            ahead = (
                began + count * own.period - time.monotonic() if Path(own.source).is_file() else 0
            )
            if self.stop.wait(max(ahead, 0)):
                return
            middle = self.now() - SECOND // 2
            if heard := self._listener.hear(window):
                drone, helicopter, _ = heard.chances.tolist()
                yield AcousticReport(
                    middle, own.name, drone, helicopter, heard.azimuth, own.frame or ""
                )
            else:
                self.reader.problem = (
                    f"{public_name(own.source)} is dead silent: check its cable and gain"
                )
