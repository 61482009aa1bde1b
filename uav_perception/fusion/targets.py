"""All that fusion knows about its targets, as arrays with a row for each."""

from dataclasses import dataclass, fields

import numpy as np

from uav_perception.datatypes import DRONE, LABELS, Flags, Floats, Integers
from uav_perception.estimation.imm import Imm
from uav_perception.estimation.motion_models import MotionModels
from uav_perception.fusion.observation import NO_LEAD

MODELS = MotionModels(
    axes=3, accelerations=(0.2, 2.0, 0.5), jerks=(8.0, 0.8), dwell=5.0, scales=(1, 1, 0.25)
)
NEVER = -1e9
ANGLES, RATES, PIXEL, ERRORS = slice(0, 2), slice(2, 4), slice(4, 6), slice(6, 8)
"""The columns of `sights`."""

_BIAS_MEMORY = 1.5  # seconds over which the filter forgets a measurement, roughly


@dataclass
class Targets:
    """Arrays with a second axis have a column for each sensor. Times are fusion's seconds.

    A target that is not `located` has only lines of sight, and its filter means nothing. One that
    is `dormant` is not shown, and is kept a while to give its identity back if it returns.
    """

    imm: Imm
    ids: Integers
    located: Flags
    confirmed: Flags
    dormant: Flags
    placed: Flags  # located, and with a range that is fresh enough to show
    scores: Floats  # log odds that an unconfirmed one is real
    born: Floats
    ranged: Floats  # when its range was last measured
    aircraft: Flags  # it has flown too fast, or been seen from too far, to be a drone
    on_road: Flags  # it has been, at some time
    off_road: Floats  # seconds, lately
    acquitted: Floats  # seconds for which cameras have lately been sure that it is no drone
    shadowed: Floats  # when it was last exactly in front of something that is no drone
    leads: Integers
    seen: Floats
    shares: Floats  # of a sensor's recent scans that had it
    strains: Floats  # a lead's recent squared distance from the track
    words: Floats
    worded: Floats
    sights: Floats
    information: Floats  # sum of J' R^-1 J over recent measurements
    pulls: Floats  # each sensor's sum of J' R^-1, times its biases

    @classmethod
    def new(cls, ids: Integers, sensors: int, now: float) -> "Targets":
        count, each = len(ids), (len(ids), sensors)
        return cls(
            imm=MODELS.start(np.zeros((count, 9)), np.eye(9)[None].repeat(count, 0)),
            ids=ids,
            located=np.zeros(count, bool),
            confirmed=np.zeros(count, bool),
            dormant=np.zeros(count, bool),
            placed=np.zeros(count, bool),
            scores=np.zeros(count),
            born=np.full(count, now),
            ranged=np.full(count, NEVER),
            aircraft=np.zeros(count, bool),
            on_road=np.zeros(count, bool),
            off_road=np.zeros(count),
            acquitted=np.zeros(count),
            shadowed=np.full(count, NEVER),
            leads=np.full(each, NO_LEAD),
            seen=np.full(each, NEVER),
            shares=np.zeros(each),
            strains=np.zeros(each),
            words=np.full((*each, len(LABELS)), np.nan),
            worded=np.full(each, NEVER),
            sights=np.full((*each, 8), np.nan),
            information=np.zeros((count, 3, 3)),
            pulls=np.zeros((*each, 3, 3)),
        )

    def __len__(self) -> int:
        return len(self.ids)

    def keep(self, rows: Integers) -> None:
        for name in _NAMES:
            setattr(self, name, getattr(self, name)[rows])

    def extend(self, more: "Targets") -> Integers:
        """Returns the rows that they take."""
        self.imm += more.imm
        for name in _NAMES[1:]:
            setattr(self, name, np.concatenate([getattr(self, name), getattr(more, name)]))
        return np.arange(len(self) - len(more), len(self))

    def predict(self, seconds: float) -> None:
        if self.located.any():
            MODELS.predict(self.imm, seconds)
            self.imm.covariances[~self.located] = _IDLE  # or hours of it would overflow
            kept = np.exp(-seconds / _BIAS_MEMORY)
            self.information *= kept
            self.pulls *= kept

    def locate(self, rows: Integers, means: Floats, covariances: Floats) -> None:
        self.imm.means[rows], self.imm.covariances[rows] = means[:, None], covariances[:, None]
        self.imm.probabilities[rows], self.located[rows] = MODELS.shares, True
        self.information[rows] = self.pulls[rows] = self.strains[rows] = 0

    def estimates(self) -> tuple[Floats, Floats]:
        """Position and velocity, and their covariance with the sensors' biases.

        A bias does not average out. It moves the estimate as it would a least-squares fit to the
        recent measurements: by the inverse of `information` times that sensor's `pulls`.
        """
        means, covariances = self.imm.combined()
        pulls = self.pulls.transpose(0, 2, 1, 3).reshape(len(self), 3, 3 * self.pulls.shape[1])
        shifts = np.linalg.solve(self.information + _VAGUE, pulls)
        covariances[:, :3, :3] += shifts @ shifts.swapaxes(1, 2)
        return means[:, :6], covariances[:, :6, :6]

    def release(self, rows: Integers, sensor: int) -> None:
        """What that sensor said was of another target."""
        self.leads[rows, sensor], self.seen[rows, sensor] = NO_LEAD, NEVER
        self.words[rows, sensor], self.shares[rows, sensor] = np.nan, 0
        self.strains[rows, sensor] = 0

    def absorb(self, row: int, other: int) -> None:
        """Take all but the filter of `other`, which is left for the next clearing out.

        The identity that lives on is a drone's, or else the older one.
        """
        ours, theirs = ((self.words[own, :, DRONE] > 0.5).any() for own in (row, other))
        older = self.ids[other] < self.ids[row] if ours == theirs else theirs
        if self.confirmed[other] and (older or not self.confirmed[row]):
            self.ids[row] = self.ids[other]
        self.confirmed[row] |= self.confirmed[other]
        self.aircraft[row] |= self.aircraft[other] and not self.dormant[other]
        newer = (self.seen[other] > self.seen[row]) & (self.leads[row] == NO_LEAD)
        if self.dormant[other]:  # it may have been another target, which must not hide a drone
            newer &= self.words[other, :, DRONE] > 0.5
        for column in (self.leads, self.seen, self.shares, self.words, self.worded, self.sights):
            column[row, newer] = column[other, newer]
        self.leads[other], self.seen[other] = NO_LEAD, NEVER
        self.located[other] = self.confirmed[other] = self.dormant[other] = False


_NAMES = [field.name for field in fields(Targets)]
_IDLE = np.eye(9)
_VAGUE = 1e-6 * np.eye(3)
