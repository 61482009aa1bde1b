"""The net that tells a drone's sound from a helicopter's and from the background."""

import torch
from torch import Tensor, nn

from uav_perception.datatypes import SOUND_FEATURES, SOUNDS

_MEMBERS = 5


class SoundNet(nn.Module):
    """The mean of several small nets, since any one learns a few dozen clips by heart."""

    def __init__(self) -> None:
        super().__init__()
        self.members = nn.ModuleList(
            nn.Sequential(
                nn.Dropout(0.2),
                nn.Linear(SOUND_FEATURES, 96),
                nn.ReLU(),
                nn.Dropout(0.3),
                nn.Linear(96, len(SOUNDS)),
            )
            for _ in range(_MEMBERS)
        )

    def forward(self, features: Tensor) -> Tensor:
        """Logits (N, sounds), or in training mode each member's: (N, sounds, members)."""
        logits = torch.stack([member(features) for member in self.members], -1)
        return logits if self.training else logits.mean(-1)
