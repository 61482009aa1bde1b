"""Which detection belongs to which track.

A pair's gain is the log of how much better the track explains the detection than a new target or
clutter does. So there is no fixed gate: it widens with the track's uncertainty, and narrows in a
crowd, where new targets are common and a camera jerk would have moved the others too.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from uav_perception.datatypes import Flags, Floats, Integers
from uav_perception.estimation.assignment import choose_pairs
from uav_perception.estimation.imm import Imm
from uav_perception.tracking.candidates import Candidates
from uav_perception.tracking.roster import Roster
from uav_perception.tracking.settings import TrackerSettings

_NEIGHBOURS = 6
_FEWEST_VOTERS = 4
_MOST_VOTERS = 40
_VOTE_NEIGHBOURS = 24


@dataclass(frozen=True)
class Fits:
    """Each track's nearest detections, and the density of each under that track.

    `jumps` marks those that only a jerk of the camera would explain.
    """

    columns: Integers
    densities: Floats
    jumps: Flags


def nearest(points: Floats, others: Floats, count: int) -> Integers:
    """For each point, the indices of its `count` nearest others, or of all if they are few."""
    if len(others) <= count:
        return np.arange(len(others))[None].repeat(len(points), axis=0)
    single = points.astype(np.float32), others.astype(np.float32)
    return np.asarray(cv2.batchDistance(*single, cv2.CV_32F, normType=cv2.NORM_L2SQR, K=count)[1])


def fit_detections(
    imm: Imm,
    roster: Roster,
    found: Candidates,
    noises: Floats,
    jump_chances: Floats,
    settings: TrackerSettings,
) -> Fits:
    """Position under the three models or a jump, times size, times appearance."""
    weights = imm.probabilities[:, None]
    places = imm.means[:, None, :, :2]
    columns = nearest((weights @ places[:, 0])[:, 0], found.centres, _NEIGHBOURS)
    errors = (found.centres[columns][:, :, None] - places) ** 2
    spreads = (imm.covariances.diagonal(0, 2, 3)[..., :2] + noises[:, None])[:, None]
    bells = np.exp(errors / (-2 * spreads)) / np.sqrt(spreads)
    steady = (bells[..., 0] * bells[..., 1] * weights).sum(axis=2) / (2 * np.pi)
    # Mounts pan and tilt separately, so each axis has a heavy tail of its own.
    lengths = spreads[:, :, 0] + settings.jump_length**2
    tails = np.sqrt(lengths) / (lengths + errors[:, :, 0])
    jumped = tails[..., 0] * tails[..., 1] * (jump_chances[:, None] / np.pi**2)
    change = (found.log_sizes[columns] - roster.log_sizes[:, None]) ** 2
    change = (change[..., 0] + change[..., 1]) / (3 * settings.size_change**2)
    likeness = (settings.size_variety / settings.size_change) ** 2 * (1 + change) ** -2.5
    if found.looks is not None:
        likeness *= np.exp(settings.look_weight * _resemblance(roster.looks, found.looks[columns], settings))
    return Fits(columns, (steady + jumped) * likeness, jumped > steady)


def _resemblance(templates: Floats, looks: Floats, settings: TrackerSettings) -> Floats:
    """The cosine term of BoT-SORT (dual-path paper, eq. 102-105), over its threshold.

    It is scaled by both vectors' lengths, which say how many pixels they had. Where the paper
    only rewards a likeness, this also counts against a mismatch.
    """
    products = np.einsum("tbk,tnbk->tnb", templates, looks)
    lengths = np.linalg.norm(templates, axis=2)[:, None] * np.linalg.norm(looks, axis=3)
    return np.asarray(np.maximum(products - settings.look_threshold * lengths, -0.5).sum(axis=2))


def match(fits: Fits, ratios: Floats, high: Flags, confirmed: Flags) -> tuple[Integers, Integers]:
    """Tracks, and their choices among `fits.columns`, for the pairs whose ratio is over 1.

    As in BoT-SORT, high-score detections go first, and low-score ones go only to the confirmed
    tracks that are left. Jumps and tentative tracks come last.
    """
    rows, choices = (ratios > 1).nonzero()
    columns = fits.columns[rows, choices]
    if len(rows) == len(set(rows.tolist())) == len(set(columns.tolist())) and high[columns].all():
        return rows, choices
    stages = np.where(fits.jumps[rows, choices] | ~confirmed[rows], 2, ~high[columns])
    gains = np.log(ratios[rows, choices])
    open_pairs, taken = confirmed[rows] | high[columns], []
    free_rows, free_columns = np.ones(len(confirmed), bool), np.ones(len(high), bool)
    for stage in range(3):
        pairs = (open_pairs & (stages == stage)).nonzero()[0]
        if len(pairs):
            pairs = pairs[choose_pairs(rows[pairs], columns[pairs], gains[pairs])]
            free_rows[rows[pairs]] = free_columns[columns[pairs]] = False
            open_pairs &= free_rows[rows] & free_columns[columns]
        taken.append(pairs)
    chosen = np.concatenate(taken)
    return rows[chosen], choices[chosen]


def shared_shift(places: Floats, centres: Floats, tolerance: float) -> Floats | None:
    """The one shift that puts most of the predicted `places` on detections, if there is one."""
    places = places[:: len(places) // _MOST_VOTERS + 1]
    if min(len(places), len(centres)) < _FEWEST_VOTERS:
        return None
    shifts = centres[nearest(places, centres, _VOTE_NEIGHBOURS)] - places[:, None]
    votes = shifts.reshape(-1, 2)
    needed = max(len(places) // 2, _FEWEST_VOTERS - 1)
    groups = votes[nearest(votes, votes, needed)]
    widths = np.abs(groups - votes[:, None]).max(axis=(1, 2))
    return groups[widths.argmin()].mean(axis=0) if widths.min() < tolerance else None
