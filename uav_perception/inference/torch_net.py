"""CUDA through torch: FP16, pinned buffers and one CUDA graph per input shape."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import onnx
import torch
from torch import nn

from uav_perception.datatypes import Floats, Pixels
from uav_perception.models.blocks import fold_norms
from uav_perception.models.catalogue import ARCHITECTURES

_WARM_UP_RUNS = 3


def load_net(path: Path) -> tuple[nn.Module, dict[str, str]]:
    """Rebuild an exported model in torch, with its metadata. Nothing is unpickled."""
    model = onnx.load(path)
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    net = fold_norms(ARCHITECTURES[metadata["architecture"]]())
    weights = {
        tensor.name: torch.tensor(onnx.numpy_helper.to_array(tensor))
        for tensor in model.graph.initializer
    }
    net.load_state_dict(weights)
    return net.requires_grad_(requires_grad=False), metadata


class CudaBackend:
    def __init__(self, path: Path) -> None:
        net, self.metadata = load_net(path)
        self._net = net.to("cuda", torch.float16, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.name = f"cuda (f16, {torch.cuda.get_device_name()})"
        self._graph = lru_cache(maxsize=4)(self._capture)

    def run(self, batch: Pixels) -> Floats:
        return self._graph(batch.shape, batch.dtype.name)(batch)

    def _capture(self, shape: tuple[int, ...], kind: str) -> Callable[[Pixels], Floats]:
        staged = torch.zeros(shape, dtype=getattr(torch, kind), pin_memory=True)
        given = staged.cuda()
        side = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(_WARM_UP_RUNS):
                self._net(given.half())
        torch.cuda.current_stream().wait_stream(side)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            output = self._net(given.half()).float().contiguous()
        result = torch.empty(output.shape, pin_memory=True)

        def replay(batch: Pixels) -> Floats:
            staged.numpy()[...] = batch
            given.copy_(staged, non_blocking=True)
            graph.replay()
            result.copy_(output, non_blocking=True)
            torch.cuda.current_stream().synchronize()
            return result.numpy()

        return replay
