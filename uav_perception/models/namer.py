"""The net that names a target from its recent silhouettes."""

from torch import Tensor, nn

from uav_perception.datatypes import LABELS
from uav_perception.models.blocks import ConvBlock


class NamerNet(nn.Module):
    """Silhouette descriptions (N, 4, 32, 32) to class logits (N, 4)."""

    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(
            ConvBlock(4, 16),
            ConvBlock(16, 32, stride=2),
            ConvBlock(32, 64, stride=2),
            ConvBlock(64, 64),
            ConvBlock(64, 96, stride=2),
        )
        self.dropout = nn.Dropout(0.2)
        self.head = nn.Conv2d(96, len(LABELS), 1)

    def forward(self, descriptions: Tensor) -> Tensor:
        pooled = self.body(descriptions).mean(dim=(2, 3), keepdim=True)
        logits: Tensor = self.head(self.dropout(pooled))
        return logits.flatten(1)
