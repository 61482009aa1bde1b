"""The annotated video of one rig."""

from collections import deque
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from uav_perception.datatypes import SECOND, Frame, Pixels, SiteStatus, Tracks
from uav_perception.errors import BrokenMessageError
from uav_perception.imaging.decoding import decode
from uav_perception.outputs.annotation import annotate

_KEPT_FRAMES = 48
_TICK = Fraction(1, 1000)
_USUAL_GAP = 33


class AnnotatedVideo:
    """H.264 that keeps the pictures' own timing. Give it the frames before their tracks."""

    def __init__(self, path: Path) -> None:
        self._container = av.open(str(path), "w")
        self._stream: av.VideoStream | None = None
        self._frames: deque[Frame] = deque(maxlen=_KEPT_FRAMES)
        self._stamp: int | None = None
        self._ticks = 0

    def remember(self, frame: Frame) -> None:
        self._frames.append(frame)

    def draw(self, tracks: Tracks, status: SiteStatus | None) -> None:
        canvas = annotate(self._picture(tracks), tracks, status)
        if self._stream is None:
            options = {"preset": "veryfast", "crf": "20", "bf": "0"}
            self._stream = self._container.add_stream("libx264", 30, options, time_base=_TICK)
            self._stream.height, self._stream.width = (side + side % 2 for side in canvas.shape[:2])
        frame = av.VideoFrame.from_ndarray(canvas, "bgr24")
        if self._stamp is not None:
            gap = tracks.stamp * 1000 // SECOND - self._stamp * 1000 // SECOND
            self._ticks += gap if 0 < gap < 5000 else _USUAL_GAP
        self._stamp, frame.pts, frame.time_base = tracks.stamp, self._ticks, _TICK
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        if self._stream:
            self._container.mux(self._stream.encode(None))
        self._container.close()

    def _picture(self, tracks: Tracks) -> Pixels:
        """While the RGB camera is out, the thermal picture is stretched to stand in for it."""
        view = tracks.view
        frames = [frame for frame in reversed(self._frames) if frame.band == view.bands[0]]
        try:
            if frames:
                nearest = min(frames, key=lambda frame: abs(frame.stamp - tracks.stamp))
                return cv2.resize(decode(nearest.picture), (view.width, view.height))
        except BrokenMessageError:
            pass
        return np.zeros((view.height, view.width), np.uint8)
