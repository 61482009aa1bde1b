"""A function on the device, with its copies from and to the host, as one CUDA graph."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

_WARM_UP_RUNS = 3


class DeviceCall:
    """Write into `inputs`, `start`, wait for the device, and read `result`. All three are pinned.

    On a CPU there is nothing to capture, and `start` just calls the function.
    """

    def __init__(
        self, function: Callable[..., Tensor], examples: Sequence[Tensor], device: torch.device
    ) -> None:
        self._function, self._device = function, device
        on_gpu = device.type == "cuda"
        self._staged = [own.pin_memory() if on_gpu else own for own in examples]
        self.inputs = [own.numpy() for own in self._staged]
        self.result = torch.empty(0)
        self.start = self._capture() if on_gpu else self._call

    @torch.no_grad()
    def _call(self) -> None:
        output = self._function(*(own.to(self._device, non_blocking=True) for own in self._staged))
        if self.result.shape != output.shape:
            self.result = torch.empty(output.shape, pin_memory=output.is_cuda)
        self.result.copy_(output, non_blocking=True)

    def _capture(self) -> Callable[[], None]:
        side = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(_WARM_UP_RUNS):
                self._call()
        side.synchronize()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            self._call()
        return graph.replay
