"""What an exported model says about itself."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from uav_perception.errors import InputError

FORMAT_VERSION = "1"


def int8_path(path: Path) -> Path:
    """Where a model's INT8 copy lies. The name has the model's hash, so a stale one is not used."""
    return path.with_name(f"int8-{hashlib.sha256(path.read_bytes()).hexdigest()[:12]}.onnx")


def unreadable(path: Path) -> InputError:
    return InputError(f"{path} is not a whole ONNX model: give a file that `train` wrote")


def check_metadata(path: Path, metadata: Mapping[str, str], architecture: str) -> None:
    if metadata.get("architecture") != architecture:
        raise InputError(f"{path} is not a {architecture} model: give the one that `train` wrote")
    if metadata.get("format") != FORMAT_VERSION:
        raise InputError(
            f"{path} has model format {metadata.get('format')}: upgrade uav_perception"
        )
