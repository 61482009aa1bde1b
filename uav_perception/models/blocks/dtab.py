"""The dilated transformer attention block (the dual-path paper's eq. 1 to 16).

The mask of eq. 11 would blank whole rows, whose softmax is NaN. Here a query sees the keys that
lie an even number of rows and columns away, which is the dilation that the name speaks of.
"""

import torch
from torch import Tensor, nn

from uav_perception.models.blocks.attention import attend
from uav_perception.models.blocks.gates import squeeze
from uav_perception.models.blocks.tiles import from_tiles, padded, to_tiles

WINDOW = 7
_GROUPS = 4
_BLOCKED = -1e4  # finite in FP16


class Dtab(nn.Module):
    mask: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.weigh = squeeze(width, ratio=4, groups=_GROUPS)
        self.project = nn.Conv2d(width, 3 * width, 1)
        self.feed = nn.Sequential(
            nn.Conv2d(width, 2 * width, 1),
            nn.GELU(),
            nn.Conv2d(2 * width, width, 1),
            nn.Conv2d(width, width, 1),
        )
        places = torch.cartesian_prod(torch.arange(WINDOW), torch.arange(WINDOW))
        odd = ((places[:, None] - places) % 2).any(-1)
        self.register_buffer("mask", _BLOCKED * odd, persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        normed = self.norm(features.permute(0, 2, 3, 1)).permute(0, 3, 1, 2).to(features.dtype)
        result: Tensor = normed + self.feed(self._by_channel(normed) + self._by_window(normed))
        return result

    def _by_channel(self, features: Tensor) -> Tensor:
        weights = self.weigh(features.mean((2, 3), keepdim=True))
        shares: Tensor = weights.reshape(weights.shape[0], _GROUPS, -1).softmax(-1)
        return features * shares.reshape_as(weights)

    def _by_window(self, features: Tensor) -> Tensor:
        whole = padded(features, WINDOW)
        grid = whole.shape[2] // WINDOW, whole.shape[3] // WINDOW
        queries, keys, values = to_tiles(self.project(whole), *grid).chunk(3, -1)
        mixed = attend(queries, keys, values, self.mask.to(queries.dtype))
        return from_tiles(mixed, whole, *grid)[:, :, : features.shape[2], : features.shape[3]]
