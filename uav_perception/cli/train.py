"""`uav-perception train`."""

from argparse import Namespace
from importlib.util import find_spec

import numpy as np

from uav_perception.errors import InputError
from uav_perception.inference.selection import open_cpu
from uav_perception.training.halmstad import list_clips

_FINDER_SHARE = 0.85


def main(arguments: Namespace) -> int:
    clips = list_clips(arguments.data, "train")
    finder, namer = arguments.out / "model.onnx", arguments.out / "namer.onnx"
    if finder.exists() or namer.exists():
        raise InputError(f"{arguments.out} holds an earlier model: choose another folder")
    if not (find_spec("torch") and find_spec("onnx")):
        raise InputError("training needs torch and onnx: run `pip install torch onnx`")

    from uav_perception.training.finder_training import train_finder  # noqa: PLC0415
    from uav_perception.training.namer_training import gather_runs, train_namer  # noqa: PLC0415
    from uav_perception.training.quantisation import quantise_finder  # noqa: PLC0415

    arguments.out.mkdir(parents=True, exist_ok=True)
    train_finder(clips, minutes=arguments.minutes * _FINDER_SHARE, seed=arguments.seed, path=finder)
    quantise_finder(finder, (next(clip.frames()).grey for clip in clips[:: len(clips) // 50 + 1]))
    runs = gather_runs(
        clips, open_cpu(finder, "finder", "auto", None), np.random.default_rng(arguments.seed)
    )
    train_namer(
        runs, minutes=arguments.minutes * (1 - _FINDER_SHARE), seed=arguments.seed, path=namer
    )
    return 0
