"""Milliseconds from host pictures to host boxes on each GPU back end, beside eager torch."""

import argparse
import tempfile
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
import torch

from uav_perception.detection.finder import Shot
from uav_perception.detection.framing import net_input
from uav_perception.detection.opening import open_on_cpu, open_on_gpu
from uav_perception.inference.model_file import Card
from uav_perception.models.catalogue import ARCHITECTURES
from uav_perception.resources import CHECK_PICTURE, DEFAULT_MODEL
from uav_perception.sitefile.schema import Inference
from uav_perception.training.export import export_model

SIZES = {"640x512 pair": (640, 512), "1080p with 640x512": (1920, 1080)}


def pair(card: Card, size: tuple[int, int]) -> list[Shot]:
    picture = cv2.imread(str(CHECK_PICTURE))
    rgb, thermal = cv2.resize(picture, size), cv2.resize(picture[..., 0], (640, 512))
    if card.inputs == "bgr+thermal":
        return [Shot("rgb", rgb, thermal, np.eye(2, 3) * np.divide(size, (640, 512))[:, None])]
    return [Shot("rgb", rgb[..., 0].copy() if card.inputs == "grey" else rgb), Shot("ir", thermal)]


def milliseconds(call: Callable[[], object], runs: int) -> float:
    times = []
    for _ in range(runs + 5):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return 1000 * float(np.median(times[5:]))


def report(path: Path, backends: list[str], runs: int) -> None:
    card = open_on_cpu(path, Inference(backend="onnxruntime")).card
    plain = ARCHITECTURES[card.architecture]().eval().cuda()
    finders = {name: open_on_gpu(path, card, name) for name in backends}
    for label, size in SIZES.items():
        shots = pair(card, size)

        @torch.no_grad()
        def eager(shots: list[Shot] = shots) -> None:
            for shot in shots:
                plain(torch.from_numpy(net_input(card, shot)).cuda()).cpu()

        slow = milliseconds(eager, runs)
        line = f"{card.architecture}, {label}: eager torch {slow:.2f} ms"
        for name, finder in finders.items():
            own = milliseconds(lambda finder=finder, shots=shots: finder.find(shots), runs)
            line += f"; {name} {own:.2f} ms ({slow / own:.1f}x)"
        print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="*", help="default: each net, untrained")
    parser.add_argument("--runs", type=int, default=200)
    arguments = parser.parse_args()
    backends = ["cuda", "tensorrt"] if find_spec("tensorrt") else ["cuda"]
    print(torch.cuda.get_device_name(), "with", " and ".join(backends))
    with tempfile.TemporaryDirectory() as folder:
        models = arguments.models
        for name in [] if models else ("yolo11n", "dual-path", "pwm", "adbc"):
            models.append(Path(folder, f"{name}.onnx"))
            export_model(ARCHITECTURES[name](), name, models[-1])
        for path in [DEFAULT_MODEL, *models]:
            report(path, backends, arguments.runs)


if __name__ == "__main__":
    main()
