"""The tracker stage: detections in, tracks with identities out."""

import itertools
from dataclasses import dataclass

import numpy as np

from uav_perception.clocks import JUMP
from uav_perception.datatypes import (
    NO_EVIDENCE,
    SECOND,
    Detections,
    Floats,
    Track,
    Tracks,
    TrackState,
)
from uav_perception.estimation.assignment import assign
from uav_perception.estimation.motion_models import MotionModels
from uav_perception.imaging.boxes import around, centres

_MODELS = MotionModels(axes=2, accelerations=(30, 2e4, 300), jerks=(1e5, 1e4), dwell=1.0)
_POSITION = np.eye(2, 6)
_GATE = 16.0
_HIGH_SCORE = 0.3
_HITS_TO_CONFIRM = 3
_PATIENCE = {False: SECOND // 4, True: 3 * SECOND // 2}


@dataclass
class _Life:
    id: int
    size: Floats
    score: float
    seen: int
    hits: int = 1
    detection: int = -1

    @property
    def confirmed(self) -> bool:
        return self.hits >= _HITS_TO_CONFIRM


class Tracker:
    """An IMM for each target, matched to sure detections first and then to doubtful ones."""

    def __init__(self, *, first_id: int = 1) -> None:
        self._ids = itertools.count(first_id)
        self._imm = _MODELS.empty()
        self._lives: list[_Life] = []
        self._stamp = 0

    def step(self, found: Detections) -> Tracks:
        boxes = np.reshape([detection.box for detection in found.detections], (-1, 4))
        scores = np.array([detection.score for detection in found.detections])
        self._forget(found.stamp)
        _MODELS.predict(self._imm, max(found.stamp - self._stamp, 0) / SECOND)
        self._stamp = found.stamp
        if np.isfinite(found.motion).all():
            self._imm.transform(np.kron(np.eye(3), found.motion[:, :2]))
            self._imm.means[..., :2] += found.motion[:, 2]
        noises = np.eye(2) * (0.05 * boxes[:, None, 2:] + 0.5) ** 2
        mean, covariance = self._imm.combined()
        spread = (
            covariance[:, None, (0, 1), (0, 1)]
            + noises[:, (0, 1), (0, 1)]
            + 0.1 * boxes[:, 2:] ** 2
        )
        costs = ((centres(boxes) - mean[:, None, :2]) ** 2 / spread).sum(axis=2)
        fresh = scores >= _HIGH_SCORE
        for stage in (fresh.copy(), ~fresh):
            rows, columns = assign(np.where(stage, costs, _GATE), _GATE)
            self._imm.update(rows, centres(boxes)[columns], _POSITION, noises[columns])
            for row, column in zip(rows.tolist(), columns.tolist(), strict=True):
                life = self._lives[row]
                life.size = life.size + 0.3 * (boxes[column, 2:] - life.size)
                life.score, life.seen, life.detection = scores[column], found.stamp, column
                life.hits += int(fresh[column])
            costs[rows], fresh[columns] = _GATE, False
        for column in np.flatnonzero(fresh).tolist():
            state = np.concatenate([centres(boxes[column]), np.zeros(4)])
            self._imm += _MODELS.start(
                state[None], np.diag(np.repeat([2.0, 150, 100], 2) ** 2)[None]
            )
            life = _Life(next(self._ids), boxes[column, 2:], scores[column], found.stamp, 1, column)
            self._lives.append(life)
        return Tracks(found.stamp, found.view, self._tracks())

    def _forget(self, stamp: int) -> None:
        alive = [-JUMP < stamp - life.seen <= _PATIENCE[life.confirmed] for life in self._lives]
        self._imm = self._imm[np.array(alive, bool)]
        self._lives = list(itertools.compress(self._lives, alive))
        for life in self._lives:
            life.detection = -1

    def _tracks(self) -> tuple[Track, ...]:
        tracks = []
        for life, mean, covariance, modes in zip(
            self._lives, *self._imm.combined(), self._imm.probabilities, strict=True
        ):
            state = TrackState.CONFIRMED if life.detection >= 0 else TrackState.COASTING
            state = state if life.confirmed else TrackState.TENTATIVE
            box = around(mean[:2], life.size)
            kinematics = (box, mean[2:4], covariance[:4, :4])
            tracks.append(
                Track(life.id, state, *kinematics, life.score, life.detection, NO_EVIDENCE, modes)
            )
        return tuple(tracks)
