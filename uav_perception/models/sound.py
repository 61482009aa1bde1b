"""The net that tells a drone's sound from a helicopter's and from the background."""

from torch import nn

from uav_perception.datatypes import SOUND_FEATURES, SOUNDS


def sound_net() -> nn.Module:
    return nn.Sequential(
        nn.Dropout(0.1),
        nn.Linear(SOUND_FEATURES, 192),
        nn.ReLU(),
        nn.Dropout(0.3),
        nn.Linear(192, 64),
        nn.ReLU(),
        nn.Linear(64, len(SOUNDS)),
    )
