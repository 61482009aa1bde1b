"""Torch nets to the ONNX files that the back ends load."""

import copy
import io
import warnings
from pathlib import Path

import onnx
import torch
from torch import nn

from uav_perception.datatypes import FEATURES, SOUND_FEATURES
from uav_perception.inference.model_file import metadata_for
from uav_perception.models.blocks.conv import fold_norms
from uav_perception.models.namer import PICTURE_VALUES
from uav_perception.training.checkpoint import replace_file

_SHAPES: dict[str, tuple[str | int, ...]] = {
    "grey": ("batch", 1, "height", "width"),
    "bgr": ("batch", "height", "width", 3),
    "bgr+thermal": ("batch", "height", "width", 4),
    "namer": ("batch", PICTURE_VALUES + FEATURES),
    "sound": ("batch", SOUND_FEATURES),
}
_EXAMPLE = {"batch": 1, "height": 128, "width": 160}


def export_model(net: nn.Module, architecture: str, path: Path) -> None:
    """Weights keep their torch names, so that `load_net` can rebuild the net."""
    inputs = getattr(net, "inputs", None)
    shape = _SHAPES[inputs or architecture]
    sizes = [_EXAMPLE[size] if isinstance(size, str) else size for size in shape]
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the tracing exporter needs no further packages
        torch.onnx.export(
            fold_norms(copy.deepcopy(net).cpu().to(memory_format=torch.contiguous_format)),  # type: ignore[call-overload]
            (torch.zeros(sizes, dtype=torch.uint8 if inputs else torch.float32),),
            buffer,  # type: ignore[arg-type]
            input_names=["input"],
            output_names=["output"],
            dynamic_axes={"input": {axis: n for axis, n in enumerate(shape) if isinstance(n, str)}},
            opset_version=17,
            do_constant_folding=False,
            dynamo=False,
        )
    model = onnx.load_from_string(buffer.getvalue())
    onnx.helper.set_model_props(model, metadata_for(architecture, inputs))
    replace_file(path, model.SerializeToString())
