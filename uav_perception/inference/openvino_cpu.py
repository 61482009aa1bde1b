"""OpenVINO on the CPU, in bfloat16 where the processor has it."""

import sys
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from uav_perception.datatypes import Floats, Pixels
from uav_perception.inference.model_file import unreadable

# Importing OpenVINO imports its model converter, which reports to an analytics service.
sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]

import openvino


class OpenVinoBackend:
    """Compiles the model for each input shape, which runs faster than leaving it open."""

    def __init__(self, path: Path, threads: int) -> None:
        self._core = openvino.Core()
        try:
            self._model = self._core.read_model(path.read_bytes())
        except RuntimeError:
            raise unreadable(path) from None
        self.metadata = {
            key: self._model.get_rt_info(["framework", key]).astype(str)
            for key in ("architecture", "format", "precision")
            if self._model.has_rt_info(["framework", key])
        }
        native = "BF16" in self._core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        precision = "bf16" if native else "f32"
        self.name = f"openvino ({self.metadata.get('precision', precision)})"
        self._settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": precision,
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_CPU_PINNING": False,
        }
        self._request = lru_cache(maxsize=4)(self._compile)

    def run(self, batch: Pixels) -> Floats:
        request, given, result = self._request(batch.shape)
        np.copyto(given, batch)
        request.infer()
        return np.asarray(result)

    def _compile(self, shape: tuple[int, ...]) -> tuple[Any, Pixels, Floats]:
        model = self._model.clone()
        model.reshape(list(shape))
        request = self._core.compile_model(model, "CPU", self._settings).create_infer_request()
        return request, request.get_input_tensor().data, request.get_output_tensor().data
