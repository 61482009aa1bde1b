"""The decoupled, anchor-free head with distribution focal boxes (Li et al., 2020).

Each side of a box is a distribution over distances from its cell's middle. They start at -1 cell
and not at 0, since a drone can be smaller than a cell and miss its middle.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from uav_perception.datatypes import LABELS
from uav_perception.models.blocks.conv import ConvBlock, pointwise
from uav_perception.models.blocks.tiles import cell_middles

BINS = 16
FIRST_BIN = -1


class Guesses(NamedTuple):
    """For every cell of every level. `middles` (cells, 2) and `strides` (cells, 1) are pixels."""

    sides: Tensor  # (N, cells, 4, BINS) logits: left, top, right, bottom
    logits: Tensor  # (N, cells, classes)
    middles: Tensor
    strides: Tensor

    def boxes(self) -> Tensor:
        """Centre and size in pixels, in full precision."""
        bins = torch.arange(FIRST_BIN, FIRST_BIN + BINS, device=self.sides.device).float()
        before, after = ((self.sides.float().softmax(-1) * bins).sum(-1) * self.strides).chunk(
            2, -1
        )
        return torch.cat([self.middles + (after - before) / 2, (before + after).clamp(min=1)], -1)


class Head(nn.Module):
    def __init__(
        self,
        widths: Sequence[int],
        strides: Sequence[int],
        *,
        hidden: int = 64,
        conv: Callable[[int, int], nn.Module] = ConvBlock,
    ) -> None:
        super().__init__()
        self._strides = strides
        self.sides, self.classes = nn.ModuleList(), nn.ModuleList()
        naming = max(widths[0], hidden)
        # Boxes start small and scores low, as targets are; it saves the first minutes of training.
        prior = -0.8 * (torch.arange(BINS) + FIRST_BIN - 1.0).abs().repeat(4)
        for width in widths:
            self.sides.append(
                nn.Sequential(conv(width, hidden), conv(hidden, hidden), _last(hidden, prior))
            )
            self.classes.append(
                nn.Sequential(
                    ConvBlock(width, width, groups=width),
                    pointwise(width, naming),
                    ConvBlock(naming, naming, groups=naming),
                    pointwise(naming, naming),
                    _last(naming, torch.full((len(LABELS),), -6.0)),
                )
            )

    def forward(self, levels: Sequence[Tensor]) -> Guesses:
        sides, logits = (
            torch.cat(
                [
                    branch(level).permute(0, 2, 3, 1).flatten(1, 2)
                    for branch, level in zip(branches, levels, strict=True)
                ],
                1,
            )
            for branches in (self.sides, self.classes)
        )
        middles, strides = [], []
        for level, stride in zip(levels, self._strides, strict=True):
            middles.append(cell_middles(level).flatten(0, 1) * stride)
            strides.append(torch.full_like(middles[-1][:, :1], stride))
        sides = sides.reshape(sides.shape[0], -1, 4, BINS)
        return Guesses(sides, logits, torch.cat(middles), torch.cat(strides))


def _last(inputs: int, bias: Tensor) -> nn.Module:
    layer = nn.Conv2d(inputs, len(bias), 1)
    layer.load_state_dict({"bias": bias}, strict=False)
    return layer
