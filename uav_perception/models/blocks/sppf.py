"""Fast spatial pyramid pooling."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from uav_perception.models.blocks.conv import pointwise


class Sppf(nn.Module):
    """Three 5x5 maxima in a row, which see as far as 5, 9 and 13 would side by side."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.enter, self.leave = pointwise(width, width // 2), pointwise(2 * width, width)

    def forward(self, features: Tensor) -> Tensor:
        pooled = [self.enter(features)]
        for _ in range(3):
            pooled.append(functional.max_pool2d(pooled[-1], 5, 1, 2))
        result: Tensor = self.leave(torch.cat(pooled, 1))
        return result
