"""Haar wavelet pooling, from the PWM paper."""

import torch
from torch import Tensor, nn


class WaveletPool(nn.Module):
    """Halves the size. The low band goes on, raised by a learnt share of each detail band.

    Details count by their size, so a dot survives whichever pixel of a 2x2 block it falls on.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gains = nn.Parameter(torch.full((3 * width,), 0.25))

    def forward(self, features: Tensor) -> Tensor:
        top, bottom = features[:, :, ::2], features[:, :, 1::2]
        low, high = top + bottom, top - bottom
        pooled = low[..., ::2] + low[..., 1::2]
        details = (
            low[..., ::2] - low[..., 1::2],
            high[..., ::2] + high[..., 1::2],
            high[..., ::2] - high[..., 1::2],
        )
        gains = self.gains.to(features.dtype).reshape(3, -1, 1, 1)
        for band, detail in enumerate(details):
            pooled = pooled + gains[band] * detail.abs()
        return pooled / 2
