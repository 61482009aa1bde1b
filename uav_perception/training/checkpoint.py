"""A training run's state in a safetensors file, which holds numbers and text and never code."""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path

import safetensors
import safetensors.torch
from torch import Tensor, nn

from uav_perception.errors import InputError
from uav_perception.inference.model_file import FORMAT_VERSION, check_metadata
from uav_perception.models.blocks.conv import fold_norms
from uav_perception.models.catalogue import ARCHITECTURES


@dataclass
class Progress:
    """`done` is the share of the time budget that is spent. `curves` has a row for each report."""

    step: int = 0
    seconds: float = 0.0
    done: float = 0.0
    curves: list[dict[str, float]] = field(default_factory=list)


@dataclass(frozen=True)
class Checkpoint:
    """`parts` are the tensors of the `net`, its running `average` and the `optimiser`."""

    architecture: str
    progress: Progress
    parts: dict[str, dict[str, Tensor]]

    def net(self, part: str) -> nn.Module:
        net = ARCHITECTURES[self.architecture]()
        if not any(name.endswith("running_mean") for name in self.parts[part]):
            fold_norms(net)  # it was started from an exported model
        net.load_state_dict(self.parts[part])
        return net

    def save(self, path: Path) -> None:
        tensors = {
            f"{part}/{name}": tensor.detach().cpu().contiguous()
            for part, own in self.parts.items()
            for name, tensor in own.items()
        }
        metadata = {"architecture": self.architecture, "format": FORMAT_VERSION}
        metadata["progress"] = json.dumps(asdict(self.progress))
        replace_file(path, safetensors.torch.save(tensors, metadata))


def load_checkpoint(path: Path) -> Checkpoint:
    parts: dict[str, dict[str, Tensor]] = {"net": {}, "average": {}, "optimiser": {}}
    try:
        with safetensors.safe_open(path, "pt") as file:  # type: ignore[no-untyped-call]
            metadata = file.metadata() or {}
            check_metadata(path, metadata, metadata["architecture"])
            for key in file.keys():  # noqa: SIM118 - it is no mapping
                part, _, name = key.partition("/")
                parts[part][name] = file.get_tensor(key).clone()  # or it stays mapped
        progress = Progress(**json.loads(metadata["progress"]))
        checkpoint = Checkpoint(metadata["architecture"], progress, parts)
        checkpoint.net("average")
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError, RuntimeError):
        raise InputError(f"{path} is cut off, or not a checkpoint that `train` wrote") from None
    return checkpoint


def replace_file(path: Path, content: bytes) -> None:
    """In one step, so that neither a kill nor a power cut leaves half a file."""
    partial = path.with_name(f"{path.name}.partial")
    with partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)
