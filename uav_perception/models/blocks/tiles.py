"""A feature map's cells, and cutting it into tiles for attention."""

import torch
from torch import Tensor
from torch.nn import functional


def padded(features: Tensor, multiple: int) -> Tensor:
    """Repeat the bottom and right edges until both sides divide by `multiple`."""
    below, beside = ((multiple - side % multiple) % multiple for side in features.shape[2:])
    return functional.pad(features, (0, beside, 0, below), mode="replicate")


def to_tiles(features: Tensor, down: int, across: int) -> Tensor:
    """(N, C, H, W) to (N, down * across, places in a tile, C)."""
    count, width, rows, columns = features.shape
    cut = features.reshape(count, width, down, rows // down, across, columns // across)
    return cut.permute(0, 2, 4, 3, 5, 1).reshape(count, down * across, -1, int(width))


def from_tiles(tiles: Tensor, like: Tensor, down: int, across: int) -> Tensor:
    """The inverse of `to_tiles`, for a map of the same shape as `like`."""
    count, width, rows, columns = like.shape
    cut = tiles.reshape(count, down, across, rows // down, columns // across, width)
    return cut.permute(0, 5, 1, 3, 2, 4).reshape(count, int(width), rows, columns)


def cell_middles(features: Tensor) -> Tensor:
    """The middle of each cell, in cells: (rows, columns, x and y)."""
    down, across = (torch.arange(side, device=features.device) for side in features.shape[2:])
    return torch.stack(torch.meshgrid(across, down, indexing="xy"), -1).float() + 0.5
