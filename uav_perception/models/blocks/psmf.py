"""Partial series multi-scale fusion, from the PWM paper.

Its channel counts add up if each kernel makes a quarter of the channels from one half of them. Its
"7x3" is 7x7. The two large kernels are grouped, which keeps the paper's size.
"""

import torch
from torch import Tensor, nn

from uav_perception.models.blocks.conv import ConvBlock, pointwise


class Psmf(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.scales = nn.ModuleList(
            ConvBlock(width // 2, width // 4, size=size, groups=groups)
            for size, groups in ((3, 1), (5, max(width // 128, 1)), (7, max(width // 64, 1)))
        )
        self.fuse = pointwise(5 * width // 4, width)

    def forward(self, features: Tensor) -> Tensor:
        rest, part = features.chunk(2, 1)
        change: Tensor = self.fuse(torch.cat([rest, *(scale(part) for scale in self.scales)], 1))
        return features + change
