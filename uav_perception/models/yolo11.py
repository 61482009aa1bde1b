"""YOLO11n, the papers' baseline."""

from collections.abc import Sequence
from functools import partial

from torch import nn

from uav_perception.models.blocks.attention import c2psa
from uav_perception.models.blocks.conv import ConvBlock
from uav_perception.models.blocks.csp import C3k2, Unit, bottleneck, c3k
from uav_perception.models.blocks.head import Head
from uav_perception.models.blocks.neck import Neck
from uav_perception.models.blocks.sppf import Sppf
from uav_perception.models.yolo import Backbone, Yolo


def early_stages(channels: int, widths: Sequence[int], unit: Unit = bottleneck) -> list[nn.Module]:
    """Down to P2 and P3. `widths` are P1's, P2's before and after its block, and P3's."""
    first, second, third, fourth = widths
    return [
        nn.Sequential(
            ConvBlock(channels, first, stride=2),
            ConvBlock(first, second, stride=2),
            C3k2(second, third, unit, share=0.25),
        ),
        nn.Sequential(ConvBlock(third, third, stride=2), C3k2(third, fourth, unit, share=0.25)),
    ]


def late_stage(inputs: int, outputs: int, unit: Unit = c3k) -> nn.Module:
    return nn.Sequential(ConvBlock(inputs, outputs, stride=2), C3k2(outputs, outputs, unit))


class Yolo11(Yolo):
    def __init__(self) -> None:
        super().__init__()
        top = nn.Sequential(late_stage(128, 256), Sppf(256), c2psa(256))
        self.backbone = Backbone([*early_stages(3, (16, 32, 64, 128)), late_stage(128, 128), top])
        stages = (C3k2, C3k2, C3k2, partial(C3k2, unit=c3k))
        self.neck = Neck((128, 128, 256), (64, 128, 256), stages)
        self.head = Head((64, 128, 256), (8, 16, 32))
