"""Picks the fastest back end that is present and gives the right answer."""

import ctypes
import logging
import os
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np

from uav_perception.errors import InputError
from uav_perception.inference.backend import Backend
from uav_perception.inference.model_file import check_metadata, int8_path
from uav_perception.resources import CHECK_PICTURE
from uav_perception.sitefile.schema import BackendName

_log = logging.getLogger(__name__)
CPU_BACKENDS: tuple[BackendName, ...] = ("openvino", "onnxruntime")
"""Fastest first. The order is fixed, not timed at start-up, so that results repeat."""

_SCORE_TOLERANCE = 0.05
_BOX_TOLERANCE = 0.15


def open_cpu(path: Path, architecture: str, name: BackendName, threads: int | None) -> Backend:
    """The named CPU runtime, or for `auto` and `cuda` the fastest one installed."""
    wanted = [name] if name in CPU_BACKENDS else CPU_BACKENDS
    present = [runtime for runtime in wanted if find_spec(runtime)]
    if not present:
        raise InputError(f"the {wanted[0]} back end is missing: run `pip install {wanted[0]}`")
    threads = threads or min(max(len(os.sched_getaffinity(0)) // 2, 1), 8)
    backend: Backend
    if present[0] == "openvino":
        from uav_perception.inference.openvino_cpu import OpenVinoBackend  # noqa: PLC0415

        backend = OpenVinoBackend(path, threads)
    else:
        from uav_perception.inference.onnxruntime_cpu import OnnxRuntimeBackend  # noqa: PLC0415

        backend = OnnxRuntimeBackend(path, threads)
    check_metadata(path, backend.metadata, architecture)
    return backend


def open_finder(path: Path, name: BackendName, threads: int | None) -> Backend:
    """`auto` prefers a GPU that agrees with the CPU. A back end asked for by name must work."""
    small = int8_path(path)
    backend = open_cpu(small if small.exists() else path, "finder", name, threads)
    if name == "cuda" or (name == "auto" and _has_nvidia_driver()):
        try:
            gpu = _open_cuda(path)
            check_agreement(gpu, open_cpu(path, "finder", name, threads))
            backend = gpu
        except (ImportError, RuntimeError) as error:
            problem = f"the cuda back end cannot be used ({str(error).splitlines()[0]})"
            if name == "cuda":
                raise InputError(
                    f"{problem}: install onnx and a CUDA build of torch, or set `backend: auto`"
                ) from None
            _log.warning("%s; using the CPU", problem)
    _log.info("finding targets with %s", backend.name)
    return backend


def check_agreement(candidate: Backend, reference: Backend) -> None:
    """Raise unless both give the same scores, and the same boxes, on the bundled picture."""
    picture = np.asarray(cv2.imread(str(CHECK_PICTURE), cv2.IMREAD_GRAYSCALE))[None, None]
    got, expected = candidate.run(picture)[0], reference.run(picture)[0]
    scores = (1 + np.tanh(np.stack([got[0], expected[0]]) / 2)) / 2
    on_targets = scores[1] >= scores[1].max() / 2
    same_scores = np.abs(scores[0] - scores[1]).max() <= _SCORE_TOLERANCE
    if not (same_scores and np.abs(got - expected)[1:, on_targets].max() <= _BOX_TOLERANCE):
        raise RuntimeError(f"{candidate.name} disagrees with {reference.name} on the check picture")


def _has_nvidia_driver() -> bool:
    """Asked first, so that a computer without a GPU never pays for importing torch."""
    try:
        return bool(ctypes.CDLL("libcuda.so.1").cuInit(0) == 0)
    except OSError:
        return False


def _open_cuda(path: Path) -> Backend:
    import torch  # noqa: PLC0415

    from uav_perception.inference.torch_cuda import CudaBackend  # noqa: PLC0415

    if not torch.cuda.is_available():
        raise RuntimeError("torch sees no GPU")
    return CudaBackend(path)
