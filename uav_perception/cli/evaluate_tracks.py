"""`uav-perception evaluate --tracks`."""

import json
from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from uav_perception.datatypes import Floats
from uav_perception.errors import InputError
from uav_perception.recordings.mot import open_sequence, read_rows

_POOLED = "all together"


def main(arguments: Namespace) -> int:
    if not find_spec("trackeval"):
        raise InputError(
            'scoring needs TrackEval: `pip install ".[evaluate]"; pip install --no-deps trackeval`'
        )
    pairs = {}
    for sequence in map(open_sequence, arguments.sequences):
        if sequence.name in pairs:
            raise InputError(f"two sequences are called {sequence.name}: score them separately")
        paths = (sequence.folder / "gt" / "gt.txt", arguments.tracks / f"{sequence.name}.txt")
        pairs[sequence.name] = [_read_tracks(path, sequence.length) for path in paths]

    from uav_perception.evaluation.tracking_scores import count_sequence, pooled_scores  # noqa: PLC0415

    counts = {name: count_sequence(*pair) for name, pair in pairs.items()}
    scores = {name: pooled_scores([own]) for name, own in counts.items()}
    scores[_POOLED] = pooled_scores(counts.values())
    if arguments.json:
        print(json.dumps(scores))
        return 0
    width = max(map(len, scores))
    print(" " * width + "".join(f"{metric:>7}" for metric in scores[_POOLED]))
    for name, own in scores.items():
        print(name.ljust(width) + "".join(f"{value:7.1f}" for value in own.values()))
    return 0


def _read_tracks(path: Path, length: int | None) -> Floats:
    rows = read_rows(path, length=length)
    if not np.isfinite(rows).all() or len(np.unique(rows[:, :2], axis=0)) < len(rows):
        raise InputError(f"{path} has NaN, or an identity twice in one frame: give tracks")
    return rows
