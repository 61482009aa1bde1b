"""What an exported model says about itself."""

from collections.abc import Mapping
from pathlib import Path

from uav_perception.errors import InputError

FORMAT_VERSION = "1"


def unreadable(path: Path) -> InputError:
    return InputError(f"{path} is not a whole ONNX model: give a file that `train` wrote")


def check_metadata(path: Path, metadata: Mapping[str, str], architecture: str) -> None:
    if metadata.get("architecture") != architecture:
        raise InputError(f"{path} is not a {architecture} model: give the one that `train` wrote")
    if metadata.get("format") != FORMAT_VERSION:
        raise InputError(
            f"{path} has model format {metadata.get('format')}: upgrade uav_perception"
        )
