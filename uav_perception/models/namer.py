"""The two nets that name a target: one from its silhouettes, one from its behaviour.

They learn apart, and their opinions are multiplied. Trained as one, the silhouettes' net learns
the training scenes by heart and the behaviour goes unused.
"""

import torch
from torch import Tensor, nn

from uav_perception.datatypes import FEATURES, LABELS, SILHOUETTE_SIZE
from uav_perception.models.blocks import ConvBlock

PICTURE_SHAPE = (4, SILHOUETTE_SIZE, SILHOUETTE_SIZE)
PICTURE_VALUES = 4 * SILHOUETTE_SIZE**2


class NamerNet(nn.Module):
    """Rows of a flattened description and behaviour features, whose first says "thermal".

    It gives nine logits: the four classes and clutter by shape, then the four by behaviour.
    """

    def __init__(self) -> None:
        super().__init__()
        self.shape = nn.Sequential(
            ConvBlock(5, 16),
            ConvBlock(16, 32, stride=2),
            ConvBlock(32, 64, stride=2),
            ConvBlock(64, 64),
            ConvBlock(64, 96, stride=2),
            nn.AdaptiveAvgPool2d(1),
            nn.Dropout(0.2),
            nn.Conv2d(96, len(LABELS) + 1, 1),
            nn.Flatten(),
        )
        self.behaviour = nn.Sequential(
            nn.Linear(FEATURES, 128), nn.Tanh(), nn.Linear(128, len(LABELS))
        )

    def forward(self, rows: Tensor) -> Tensor:
        pictures, features = (
            rows[:, :PICTURE_VALUES].reshape(-1, *PICTURE_SHAPE),
            rows[:, PICTURE_VALUES:],
        )
        band = torch.zeros_like(pictures[:, :1]) + features[:, :1, None, None]
        return torch.cat([self.shape(torch.cat([pictures, band], 1)), self.behaviour(features)], 1)
