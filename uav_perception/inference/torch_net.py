"""An exported model as a torch net again. Nothing is unpickled."""

from pathlib import Path

import onnx
import torch
from google.protobuf.message import DecodeError
from torch import nn

from uav_perception.errors import InputError
from uav_perception.inference.model_file import check_metadata, unreadable
from uav_perception.models.blocks.conv import fold_norms
from uav_perception.models.catalogue import ARCHITECTURES


def load_net(path: Path, architecture: str) -> nn.Module:
    """With its batch norms folded away, in evaluation mode."""
    try:
        model = onnx.load_from_string(path.read_bytes())
    except DecodeError:
        raise unreadable(path) from None
    check_metadata(path, {entry.key: entry.value for entry in model.metadata_props}, architecture)
    weights = {
        tensor.name: torch.tensor(onnx.numpy_helper.to_array(tensor))
        for tensor in model.graph.initializer
    }
    for node in model.graph.node:  # weights that are equal are stored once
        if node.op_type == "Identity" and node.input[0] in weights:
            weights[node.output[0]] = weights[node.input[0]]
    net = fold_norms(ARCHITECTURES[architecture]())
    if net.load_state_dict(weights, strict=False).missing_keys:
        raise InputError(f"{path} has been changed since it was exported: give the original")
    return net
