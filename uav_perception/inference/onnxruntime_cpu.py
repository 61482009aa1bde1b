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
        try:
            self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception:  # noqa: BLE001 - its errors share no narrower base
            raise unreadable(path) from None
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        self.name = f"onnxruntime ({self.metadata.get('precision', 'f32')})"

    def run(self, batch: Pixels) -> Floats:
        return np.asarray(self._session.run(None, {"input": batch})[0])
