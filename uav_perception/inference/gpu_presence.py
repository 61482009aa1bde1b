"""Whether a site's detectors will use a GPU, found out without importing torch."""

import ctypes

from uav_perception.sitefile.schema import BackendName

GPU_BACKENDS: tuple[BackendName, ...] = ("cuda", "tensorrt")


def wants_gpu(name: BackendName) -> bool:
    return name in GPU_BACKENDS or (name == "auto" and _has_nvidia_driver())


def _has_nvidia_driver() -> bool:
    try:
        return bool(ctypes.CDLL("libcuda.so.1").cuInit(0) == 0)
    except OSError:
        return False
