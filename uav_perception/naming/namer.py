"""The naming stage: class evidence gathered along each track."""

import math
from collections import defaultdict, deque
from dataclasses import dataclass, field, replace

import numpy as np

from uav_perception.datatypes import (
    LABELS,
    NO_EVIDENCE,
    SECOND,
    Band,
    Crop,
    Detections,
    Floats,
    Tracks,
)
from uav_perception.inference.backend import Backend
from uav_perception.naming.silhouette import WINDOW, describe, silhouette

_FRAME_GAP = SECOND // 40  # the net learnt wing beats at 30 frames a second and slower
_STALE_AFTER = SECOND
_LOOK_GAP = SECOND // 8
_MEMORY = 6.0  # seconds over which a wrong name fades
_LOOKS_TO_SETTLE = 2.5


@dataclass
class _Window:
    silhouettes: deque[Floats] = field(default_factory=lambda: deque(maxlen=WINDOW))
    added: int = -_STALE_AFTER
    looked: int = -_LOOK_GAP


@dataclass
class _Evidence:
    """A fading mean of the net's logits, each look weighted by how many pixels it had."""

    windows: dict[Band, _Window] = field(default_factory=lambda: defaultdict(_Window))
    logits: Floats = field(default_factory=lambda: np.zeros(len(LABELS)))
    weight: float = 0.0
    looks: float = 0.0
    stamp: int = 0
    probabilities: Floats = field(default_factory=lambda: NO_EVIDENCE)

    def add(self, stamp: int, logits: Floats, radius: float) -> None:
        kept = math.exp(-max(stamp - self.stamp, 0) / SECOND / _MEMORY)
        trust = min(max(0.45 * radius - 0.1, 0.25), 1.0)
        self.logits = kept * self.logits + trust * trust * logits
        self.weight = kept * self.weight + trust
        self.looks, self.stamp = kept * self.looks + 1, stamp
        # Looks at one target are not independent, so they are averaged and not summed.
        settled = 1 - math.exp(-self.looks / _LOOKS_TO_SETTLE)
        odds = np.exp(settled * (self.logits - self.logits.max()) / self.weight)
        self.probabilities = odds / odds.sum()


class Namer:
    """Gives each track class probabilities, which stay modest while it is only a dot."""

    def __init__(self, net: Backend) -> None:
        self._net = net
        self._evidence: dict[int, _Evidence] = {}

    def step(self, tracks: Tracks, detections: Detections) -> Tracks:
        known = self._evidence
        self._evidence = {track.id: known.get(track.id) or _Evidence() for track in tracks.tracks}
        named = []
        for track in tracks.tracks:
            evidence = self._evidence[track.id]
            if track.detection >= 0:
                for crop in detections.detections[track.detection].crops:
                    self._look(evidence, crop, tracks.stamp)
            named.append(replace(track, class_probabilities=evidence.probabilities))
        return replace(tracks, tracks=tuple(named))

    def _look(self, evidence: _Evidence, crop: Crop, stamp: int) -> None:
        window = evidence.windows[crop.band]
        if stamp - window.added < _FRAME_GAP or (outline := silhouette(crop)) is None:
            return
        if stamp - window.added > _STALE_AFTER:
            window.silhouettes.clear()
        window.silhouettes.append(outline.pixels)
        window.added = stamp
        if stamp - window.looked >= _LOOK_GAP:
            window.looked = stamp
            logits = self._net.run(describe(np.array(window.silhouettes))[None])[0]
            evidence.add(stamp, logits.astype(float), outline.radius)
