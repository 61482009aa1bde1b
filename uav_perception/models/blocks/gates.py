"""Channel and spatial attention, as in CBAM (the dual-path paper's eq. 17 to 26)."""

import torch
from torch import Tensor, nn


def squeeze(width: int, *, ratio: int = 8, groups: int = 1) -> nn.Module:
    """A two-layer perceptron over the channels at each place."""
    hidden = max(width // ratio // groups, 4) * groups
    return nn.Sequential(
        nn.Conv2d(width, hidden, 1, groups=groups),
        nn.ReLU(),
        nn.Conv2d(hidden, width, 1, groups=groups),
    )


class ChannelGate(nn.Module):
    """Weighs each channel by the mean and the maximum of all of them."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weigh = squeeze(width)

    def forward(self, features: Tensor) -> Tensor:
        mean, peak = features.mean((2, 3), keepdim=True), features.amax((2, 3), keepdim=True)
        return features * torch.sigmoid(self.weigh(mean) + self.weigh(peak))


class SpatialGate(nn.Module):
    """Weighs each place by the mean and the maximum of the channels around it."""

    def __init__(self) -> None:
        super().__init__()
        self.weigh = nn.Conv2d(2, 1, 7, padding=3)

    def forward(self, features: Tensor) -> Tensor:
        summary = torch.cat([features.mean(1, keepdim=True), features.amax(1, keepdim=True)], 1)
        return features * torch.sigmoid(self.weigh(summary))
