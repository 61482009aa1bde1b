"""The exchange between the RGB and the thermal backbone.

The dual-path paper names RIFusion and never defines it. Here it is a channel gate on the joined
streams, after which each stream gains the other's gated features.
"""

import torch
from torch import Tensor, nn

from uav_perception.models.blocks.gates import ChannelGate


class RiFusion(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = ChannelGate(2 * width)

    def forward(self, rgb: Tensor, thermal: Tensor) -> tuple[Tensor, Tensor]:
        from_rgb, from_thermal = self.gate(torch.cat([rgb, thermal], 1)).chunk(2, 1)
        return rgb + from_thermal, thermal + from_rgb
