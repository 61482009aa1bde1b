"""ONNX Runtime on the CPU."""

from pathlib import Path

import numpy as np
import onnxruntime

from uav_perception.datatypes import Floats, Pixels
from uav_perception.inference.model_file import unreadable


class OnnxRuntimeBackend:
    def __init__(self, path: Path, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        # Idle workers would otherwise spin, and starve the other nodes of a small computer.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        content = path.read_bytes()
        try:
            self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        except Exception:  # noqa: BLE001 - its errors share no narrower base
            raise unreadable(path) from None
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        self._input = self._session.get_inputs()[0]
        self._half = self._input.type == "tensor(float16)"
        self.input_shape = tuple(size if isinstance(size, int) else 0 for size in self._input.shape)
        self.name = f"onnxruntime ({self.metadata.get('precision', 'f32')})"

    def run(self, batch: Pixels) -> Floats:
        given = batch.astype(np.float16) if self._half else batch
        return np.asarray(self._session.run(None, {self._input.name: given})[0])
