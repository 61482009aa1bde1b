"""Architectures by the name that an exported model carries."""

from collections.abc import Callable

from torch import nn

from uav_perception.models.finder import FinderNet
from uav_perception.models.namer import NamerNet

ARCHITECTURES: dict[str, Callable[[], nn.Module]] = {"finder": FinderNet, "namer": NamerNet}
