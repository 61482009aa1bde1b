"""The multi-target tracker: boxes in, identities out."""

import math

import numpy as np
from numpy.typing import ArrayLike

from uav_perception.datatypes import Flags, Floats, Integers
from uav_perception.estimation.assignment import choose_pairs
from uav_perception.estimation.imm import Imm
from uav_perception.tracking.association import Fits, fit_detections, match, shared_shift
from uav_perception.tracking.candidates import MAX_DETECTIONS, Candidates, check_detections
from uav_perception.tracking.roster import Roster
from uav_perception.tracking.settings import TrackerSettings
from uav_perception.tracking.track_table import TrackTable

_DEFAULTS = TrackerSettings()
_POSITION = np.eye(2, 6)
_AXES = np.eye(2)
_USUAL_AREA = 640 * 512
_CLOCK_JUMP = 1.0
_CROWD = 4
_NONE: Integers = np.zeros(0, int)


class Tracker:
    """Follows boxes from any detector.

    >>> tracker = Tracker()
    >>> for frame in range(5):
    ...     tracks = tracker.step(frame / 25, [[100 + 30 * frame, 50, 12, 8]], [0.9])
    >>> tracks.ids[tracks.shown].tolist()
    [1]

    `rejected` counts unusable boxes and `late` the frames that were out of order.
    """

    def __init__(self, settings: TrackerSettings = _DEFAULTS, *, first_id: int = 1) -> None:
        self.rejected = self.late = 0
        self._settings = settings
        self._next_id = first_id
        self._now = -math.inf
        self._stray = math.inf
        self._dt = 0.0
        self._start_rate = 0.0
        self._imm, self._roster = self._new_tracks(check_detections((), (), None, 0), _NONE, np.zeros(0))

    def step(
        self,
        seconds: float,
        boxes: ArrayLike,
        scores: ArrayLike | None = None,
        *,
        size: tuple[float, float] | None = None,
        motion: Floats | None = None,
        looks: Floats | None = None,
    ) -> TrackTable:
        """Take one frame's boxes (left, top, width, height) and their scores from 0 to 1.

        `size` is the picture's width and height. `motion` is the 2x3 map from the previous
        picture to this one. `looks` has appearance vectors (box, camera, feature), each as long,
        up to 1, as it can be trusted.
        """
        found = check_detections(boxes, scores, looks, self._settings.low_score)
        self.rejected += found.rejected
        if not self._advance(seconds):
            return self._table(_NONE, _NONE, size)
        measured = motion is not None and self._compensate(motion)
        if found.looks is not None and self._roster.looks.shape[1:] != found.looks.shape[1:]:
            self._roster.looks = np.zeros((len(self._roster), *found.looks.shape[1:]), np.float32)

        area = size[0] * size[1] if size else _USUAL_AREA
        crowd = np.count_nonzero(self._roster.evidence >= self._settings.firm_evidence)
        births = self._settings.births * max(crowd, 1) / area
        clutter = max(self._settings.clutter, self._start_rate) / area * (1 / found.scores - 1) ** self._settings.score_sharpness
        rows = columns = _NONE
        if len(self._roster) and len(found.scores):
            fits, rows, choices = self._associate(found, births + clutter, crowd, measured=measured)
            columns = fits.columns[rows, choices]
            self._correct(found, rows, columns, fits.jumps[rows, choices])
            self._confirm(fits, rows, choices, births, clutter)
        rows, columns = self._start_tracks(found, rows, columns, np.log(births / clutter))
        return self._table(rows, found.places[columns], size)

    def _advance(self, seconds: float) -> bool:
        """Drop ended tracks and predict the rest. One late frame is skipped; two are a new clock."""
        if not self._now < seconds < math.inf:
            restarted = self._stray < seconds < self._now - _CLOCK_JUMP
            self._stray = seconds
            if not restarted:
                self.late += 1
                return False
            self._roster.seen[:] = -math.inf
        settings, roster = self._settings, self._roster
        # A track lasts unseen for no longer than its history justifies.
        patience = np.minimum(2 * (roster.seen - roster.born) + settings.tentative_patience, settings.patience)
        patience[roster.evidence < settings.firm_evidence] = settings.tentative_patience
        dt, self._now, self._stray = seconds - self._now, seconds, math.inf
        alive = (seconds - roster.seen <= patience + min(dt, _CLOCK_JUMP)) & (
            seconds - roster.sure <= settings.doubt_patience
        )
        if not alive.all():
            self._imm, self._roster = self._imm[alive], roster[alive.nonzero()[0]]
        self._dt = dt
        roster = self._roster
        roster.evidence -= (roster.evidence < settings.firm_evidence) & (roster.seen < seconds - 1.5 * dt)
        if len(self._roster):
            settings.models.predict(self._imm, dt)
        return True

    def _compensate(self, motion: Floats) -> bool:
        """Carry every model's state and covariance into the new picture (eq. 95-98)."""
        (a, b, _), (c, d, _) = values = motion.tolist()
        if not (0.01 < a * d - b * c < 100 and all(abs(v) < 1e6 for row in values for v in row)):
            return False
        matrix = np.zeros((6, 6))
        matrix[:2, :2] = matrix[2:4, 2:4] = matrix[4:, 4:] = motion[:, :2]
        self._imm.transform(matrix)
        self._imm.means[..., :2] += motion[:, 2]
        self._roster.log_sizes += math.log(a * d - b * c) / 2
        return True

    def _associate(
        self, found: Candidates, rivals: Floats, crowd: int, *, measured: bool
    ) -> tuple[Fits, Integers, Integers]:
        settings, roster = self._settings, self._roster
        gaps = self._now - self._dt - roster.seen
        shaken = settings.shaken_chance / (1 + 4 * (self._now - roster.jumped)) ** 2
        chances = (settings.jump_chance + shaken + gaps * settings.jump_chance * 10) / max(crowd, 1) ** 2
        chances *= settings.measured_motion_discount if measured else 1
        odds = settings.detection_odds / (1 + gaps / settings.odds_fade) ** 2
        odds /= 1 + np.exp(-roster.evidence) * (1 + odds)
        noises, high = self._noises(roster.log_sizes), found.scores >= settings.high_score
        firm = roster.confirmed & (roster.evidence >= settings.firm_evidence)
        chances[~firm] *= settings.young_discount

        def attempt() -> tuple[Fits, Integers, Integers]:
            fits = fit_detections(self._imm, roster, found, noises, chances, settings)
            ratios = odds[:, None] * fits.densities / rivals[fits.columns]
            return fits, *match(fits, ratios, high, firm)

        fits, rows, choices = attempt()
        if not measured and crowd >= _CROWD:
            voters = firm & (gaps <= 1e-6)
            steady = voters[rows] & ~fits.jumps[rows, choices]
            columns = fits.columns[rows, choices]
            if (shift := self._crowd_shift(found, voters, rows[steady], columns[steady])) is not None:
                self._imm.means[..., :2] += shift
                return attempt()
        return fits, rows, choices

    def _crowd_shift(
        self, found: Candidates, voters: Flags, rows: Integers, columns: Integers
    ) -> Floats | None:
        """Camera motion as the shift that many tracks share, where it stands out from noise."""
        if np.count_nonzero(voters) < _CROWD:
            return None
        places = self._imm.positions(2)
        if len(rows) < 0.7 * np.count_nonzero(voters):
            tolerance = 0.25 * math.exp(np.median(self._roster.log_sizes))
            return shared_shift(places[voters], found.centres, tolerance)
        errors = found.centres[columns] - places[rows]
        shift = errors.mean(axis=0)
        return shift if len(rows) >= _CROWD and (shift**2 * (1 + len(rows) / 16) > (errors**2).mean(axis=0)).any() else None

    def _correct(self, found: Candidates, rows: Integers, columns: Integers, jumps: Flags) -> None:
        settings, roster, centres = self._settings, self._roster, found.centres[columns]
        if jumps.any():
            # The camera moved, most likely: take the new place, and keep the speed with doubts.
            moved = rows[jumps]
            lengths = _AXES * (centres[jumps, None] - self._imm.means[moved, :, :2])[..., None] ** 2
            self._imm.covariances[moved, :, :2, :2] += 4 * lengths
            self._imm.covariances[moved, :, 2:4, 2:4] += settings.jump_speed**2 * lengths
            roster.jumped[moved] = self._now
        roster.follow_sizes(rows, found.log_sizes[columns], settings.size_learning)
        noises = self._noises(roster.log_sizes[rows])
        self._imm.update(rows, centres, _POSITION, _AXES * noises[:, None])
        scores = found.scores[columns]
        roster.scores[rows] += 0.3 * (scores - roster.scores[rows])
        roster.seen[rows] = roster.held[rows[~jumps]] = self._now
        roster.sure[rows[scores >= settings.high_score]] = self._now
        if found.looks is not None:
            roster.looks[rows] += 0.2 * (found.looks[columns] - roster.looks[rows])

    def _confirm(
        self, fits: Fits, rows: Integers, choices: Integers, births: float, clutter: Floats
    ) -> None:
        """Add each match's evidence. A track confirmed where a lost one fits takes its identity."""
        roster, settings = self._roster, self._settings
        ratios = fits.densities[rows, choices] / clutter[fits.columns[rows, choices]]
        roster.evidence[rows] = np.minimum(roster.evidence[rows] + np.log(ratios), 100)
        young = ~roster.confirmed[rows]
        if not young.any():
            return
        young &= self._convincing(roster.evidence[rows], roster.scores[rows])
        roster.confirmed[rows[young]] = True
        owners = np.full(len(clutter), -1)
        owners[fits.columns[rows[young], choices[young]]] = rows[young]
        heirs = owners[fits.columns]
        lost = (heirs >= 0) & roster.confirmed[:, None] & (roster.held[:, None] <= roster.born[heirs])
        lost[rows[young]] = False
        odds = settings.detection_odds / (1 + (self._now - roster.seen) / settings.odds_fade)
        gains = odds[:, None] * fits.densities / births
        elders, places = (lost & (gains > 1)).nonzero()
        if len(elders):
            chosen = choose_pairs(elders, heirs[elders, places], np.log(gains[elders, places]))
            elders, heirs = elders[chosen], heirs[elders, places][chosen]
            roster.ids[heirs], roster.born[heirs] = roster.ids[elders], roster.born[elders]
            roster.ids[elders], roster.sure[elders] = -1, -math.inf

    def _convincing(self, evidence: Floats, scores: Floats) -> Flags:
        return (evidence >= self._settings.confirm_evidence) & (scores >= self._settings.confirm_score)

    def _start_tracks(
        self, found: Candidates, rows: Integers, columns: Integers, evidence: Floats
    ) -> tuple[Integers, Integers]:
        free = found.scores >= self._settings.high_score
        free[columns] = False
        new, count = free.nonzero()[0], len(self._roster)
        new = new[: max(2 * MAX_DETECTIONS - count, 0)]
        # Where many tracks start, most are clutter, and each needs more evidence.
        self._start_rate += 0.03 * (3 * min(len(new), 4) - self._start_rate)
        if not len(new):
            return rows, columns
        imm, roster = self._new_tracks(found, new, evidence[new], self._roster.looks.shape[1:])
        self._imm, self._roster = self._imm + imm, self._roster + roster
        return np.concatenate([rows, np.arange(count, count + len(new))]), np.concatenate([columns, new])

    def _new_tracks(
        self, found: Candidates, columns: Integers, evidence: Floats, look_shape: tuple[int, ...] = (0, 0)
    ) -> tuple[Imm, Roster]:
        count, settings = len(columns), self._settings
        log_sizes, scores = found.log_sizes[columns], found.scores[columns]
        means, variances = np.zeros((count, 6)), np.full((count, 6), settings.start_speed**2)
        means[:, :2], variances[:, :2] = found.centres[columns], self._noises(log_sizes)
        now = np.full(count, self._now)
        roster = Roster(
            ids=np.arange(self._next_id, self._next_id + count),
            confirmed=self._convincing(evidence, scores),
            evidence=evidence,
            scores=scores,
            born=now,
            seen=now,
            held=now,
            sure=now,
            jumped=np.full(count, -math.inf),
            log_sizes=log_sizes,
            size_errors=np.zeros((count, 2)),
            size_gains=np.full(count, settings.size_gain),
            looks=np.zeros((count, *look_shape), np.float32) if found.looks is None else found.looks[columns],
        )
        self._next_id += count
        return settings.models.start(means, np.eye(6) * variances[:, None]), roster

    def _noises(self, log_sizes: Floats) -> Floats:
        return (self._settings.jitter * np.exp(log_sizes) + self._settings.jitter_floor) ** 2

    def _table(self, rows: Integers, places: Integers, size: tuple[float, float] | None) -> TrackTable:
        roster, settings = self._roster, self._settings
        detections = np.full(len(roster), -1)
        detections[rows] = places
        centres, sizes = self._imm.positions(2), np.exp(roster.log_sizes)
        shown = roster.confirmed.copy()
        if len(rows) < len(roster):
            variances = self._imm.covariances[..., 0, 0] + self._imm.covariances[..., 1, 1]
            doubt = (self._imm.probabilities * variances).sum(axis=1) / (sizes[:, 0] * sizes[:, 1])
            likely = doubt < settings.shown_doubt
            if size:
                outside = ((centres < 0) | (centres > size)).any(axis=1)
                likely &= ~outside
                roster.sure[outside & (self._now - roster.seen > settings.outside_patience)] = -math.inf
            shown &= likely | (detections >= 0)
        boxes = np.concatenate([centres - sizes / 2, sizes], axis=1)
        live = (roster.ids >= 0).nonzero()[0]
        columns = (roster.ids, boxes, roster.scores, detections, roster.confirmed, shown)
        return TrackTable(*(column[live] for column in columns), self._imm[live], settings.models)
