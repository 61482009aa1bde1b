"""Whether a camera that still sends pictures is frozen, dark, dazzled, fogged or off its aim."""

import cv2
import numpy as np

from uav_perception.datatypes import NO_POSE, SECOND, Band, Floats, Pixels

FROZEN, DARK, DAZZLED, FOGGED, KNOCKED = "frozen", "dark", "dazzled", "fogged", "knocked off aim"

_EVERY = SECOND // 2
_RAISE_AFTER = 5 * SECOND  # a thermal shutter, a cloud over the sun or a gust is over sooner
_CLEAR_AFTER = 2 * SECOND
_SIZE = (160, 128)
_CAPTION = 0.12  # of the height, at the top and the bottom, where a burned-in clock may tick
_DARKEST: dict[Band, int] = {"rgb": 24, "ir": 8}
_WHITE, _WHITE_SHARE = 250, 0.6
_EDGE = 0.05  # contrast, against the picture's own brightness
_FEWEST_LANDMARKS = 60
_LEARNT_AFTER = 3
_FOG = 0.3  # of the landmarks' contrast that is left
_SHIFT = 1.5  # thumbnail pixels
_STILL = np.array([0.005, 0.005, 0.05])  # pan, tilt and zoom, within which landmarks hold
_SAME_SCENE = 0.35
_ADAPTATION = 0.004  # each look, which follows shadows round and forgets in minutes
_CONTRAST_DECAY = 0.99993  # each look: fog that builds up over an hour still shows


def picture_fault(band: Band, grey: Pixels) -> str:
    """What one picture alone can show: dark, dazzled, or an empty string."""
    if (grey > _DARKEST[band]).mean() < 0.01:
        return DARK
    return DAZZLED * bool((grey >= _WHITE).mean() > _WHITE_SHARE)


class CameraHealth:
    """Fog and a knock show only in landmarks, so a clear sky can raise neither.

    A camera that is not `fixed` may turn, and then learns its landmarks afresh.
    """

    def __init__(self, band: Band, *, fixed: bool) -> None:
        self.fault = ""
        self._band, self._fixed = band, fixed
        self._looked: int | None = None
        self._sign, self._since = "", 0
        self._before: Pixels = np.zeros((0, 0), np.uint8)
        self._window = cv2.createHanningWindow(_SIZE, cv2.CV_32F) ** 0.25
        self._edges: Floats = np.zeros(_SIZE[::-1], np.float32)
        self._looks, self._contrast, self._pose = 0, 0.0, NO_POSE

    def step(self, stamp: int, grey: Pixels, pose: Floats = NO_POSE) -> str:
        """The fault, or an empty string."""
        if self._looked is not None and 0 <= stamp - self._looked < _EVERY:
            return self.fault
        if pose[2] > 0 and not (np.abs(pose - self._pose) < _STILL / pose[2]).all():
            self._looks, self._pose = 0, pose
        self._looked, sign = stamp, self._look(grey)
        # One fault that turns into another has not ended.
        if bool(sign) != bool(self._sign) or stamp < self._since:
            self._since = stamp
        self._sign = sign
        if stamp - self._since >= (_RAISE_AFTER if sign else _CLEAR_AFTER):
            self.fault = sign
        return self.fault

    def _look(self, grey: Pixels) -> str:
        margin = int(len(grey) * _CAPTION)
        before, self._before = self._before, grey[margin : len(grey) - margin].copy()
        step = max(grey.shape[1] // (2 * _SIZE[0]), 1)
        small = cv2.resize(grey[::step, ::step], _SIZE, interpolation=cv2.INTER_AREA)
        if fault := picture_fault(self._band, small):
            return fault
        if np.array_equal(before, self._before):
            return FROZEN
        return self._by_landmarks(small)

    def _by_landmarks(self, small: Pixels) -> str:
        smooth = cv2.GaussianBlur(small.astype(np.float32), (0, 0), 0.8)
        slopes = cv2.magnitude(cv2.Sobel(smooth, -1, 1, 0), cv2.Sobel(smooth, -1, 0, 1))
        edges: Floats = np.asarray(slopes / (8 * (float(smooth.mean()) + 8)), np.float32)
        landmarks = self._edges > _EDGE / 2
        if self._looks < _LEARNT_AFTER or landmarks.sum() < _FEWEST_LANDMARKS:
            # Only what is there in every look is a landmark: clouds drift, and aircraft fly on.
            starting = self._looks % _LEARNT_AFTER == 0
            self._edges = edges if starting else np.minimum(self._edges, edges)
            self._looks, self._contrast = self._looks % _LEARNT_AFTER + 1, 0.0
            return ""
        strongest = float(np.partition(edges, -landmarks.sum(), None)[-landmarks.sum() :].mean())
        self._contrast = max(self._contrast * _CONTRAST_DECAY, float(self._edges[landmarks].mean()))
        if strongest < _FOG * self._contrast:
            return FOGGED
        alike = np.corrcoef(edges.ravel(), self._edges.ravel())[0, 1]
        shift, sure = cv2.phaseCorrelate(self._edges * self._window, edges * self._window)
        if not alike > _SAME_SCENE or (np.linalg.norm(shift) > _SHIFT and sure > 0.2):
            self._looks *= self._fixed
            return KNOCKED if self._fixed else ""
        self._edges += _ADAPTATION * (edges - self._edges)
        return ""
