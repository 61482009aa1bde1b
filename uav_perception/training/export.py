"""Torch nets to the ONNX files that the back ends load."""

import copy
import io
import warnings
from pathlib import Path

import onnx
import torch
from torch import nn

from uav_perception.datatypes import FEATURES
from uav_perception.inference.model_file import FORMAT_VERSION
from uav_perception.models.blocks import fold_norms
from uav_perception.models.finder import FinderNet
from uav_perception.models.namer import PICTURE_VALUES


def export_model(net: nn.Module, path: Path) -> None:
    """Replace `path` in one step. Weights keep their torch names, for the CUDA back end."""
    if isinstance(net, FinderNet):
        architecture, example = "finder", torch.zeros(1, 1, 64, 64, dtype=torch.uint8)
        free_axes = {0: "batch", 2: "height", 3: "width"}
    else:
        architecture, example = "namer", torch.zeros(1, PICTURE_VALUES + FEATURES)
        free_axes = {0: "batch"}
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the tracing exporter needs no further packages
        torch.onnx.export(
            fold_norms(copy.deepcopy(net).cpu().to(memory_format=torch.contiguous_format)),  # type: ignore[call-overload]
            (example,),
            buffer,  # type: ignore[arg-type]
            input_names=["input"],
            output_names=["output"],
            dynamic_axes={"input": free_axes},
            opset_version=17,
            do_constant_folding=False,
            dynamo=False,
        )
    model = onnx.load_from_string(buffer.getvalue())
    onnx.helper.set_model_props(model, {"architecture": architecture, "format": FORMAT_VERSION})
    partial = path.with_suffix(".partial")
    partial.write_bytes(model.SerializeToString())
    partial.replace(path)
