"""An INT8 copy of the finder, for CPUs."""

import logging
import tempfile
from collections.abc import Iterable
from pathlib import Path

import onnx
from onnxruntime import quantization as tools

from uav_perception.datatypes import Pixels
from uav_perception.detection.framing import finder_input
from uav_perception.inference.model_file import int8_path


class _Calibration:
    def __init__(self, pictures: Iterable[Pixels]) -> None:
        self._inputs = ({"input": finder_input(grey)} for grey in pictures)

    def get_next(self) -> dict[str, Pixels] | None:
        return next(self._inputs, None)


def quantise_finder(path: Path, pictures: Iterable[Pixels]) -> None:
    """Calibrate on grey `pictures`. The first and last layers stay in floating point."""
    convolutions = [node.name for node in onnx.load(path).graph.node if node.op_type == "Conv"]
    with tempfile.TemporaryDirectory() as folder:
        logging.disable(
            logging.WARNING
        )  # it advises a pre-processing step that changes nothing here
        tools.quantize_static(
            path,
            draft := Path(folder, "draft.onnx"),
            _Calibration(pictures),
            op_types_to_quantize=["Conv", "Relu", "Add", "Resize"],
            nodes_to_exclude=[convolutions[0], convolutions[-1]],
            activation_type=tools.QuantType.QUInt8,
            per_channel=True,
            reduce_range=True,  # processors without VNNI overflow on full 8-bit weights
        )
        logging.disable(logging.NOTSET)
        model = onnx.load(draft)
    model.metadata_props.add(key="precision", value="int8")
    onnx.save(model, int8_path(path))
