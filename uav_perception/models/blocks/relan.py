"""YOLOv12's residual efficient layer aggregation (Tian, Ye and Doermann, 2025)."""

import torch
from torch import Tensor, nn

from uav_perception.models.blocks.attention import transformer
from uav_perception.models.blocks.conv import pointwise
from uav_perception.models.blocks.csp import Unit


def area_unit(areas: int) -> Unit:
    return lambda width: nn.Sequential(
        *(transformer(width, head_width=32, areas=areas, reach=7) for _ in range(2))
    )


class RElan(nn.Module):
    """A chain of units on half the width, with every step's output joined.

    Where the width stays the same, the result is scaled and added to the input.
    """

    def __init__(self, inputs: int, outputs: int, unit: Unit, *, depth: int = 1) -> None:
        super().__init__()
        self.enter = pointwise(inputs, outputs // 2)
        self.units = nn.ModuleList(unit(outputs // 2) for _ in range(depth))
        self.leave = pointwise((depth + 1) * outputs // 2, outputs)
        self.scale = nn.Parameter(torch.full((outputs,), 0.5)) if inputs == outputs else None

    def forward(self, features: Tensor) -> Tensor:
        steps = [self.enter(features)]
        for unit in self.units:
            steps.append(unit(steps[-1]))
        change: Tensor = self.leave(torch.cat(steps, 1))
        if self.scale is None:
            return change
        return features + self.scale.to(change.dtype)[:, None, None] * change
