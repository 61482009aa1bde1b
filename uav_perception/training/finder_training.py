"""Targets, loss and hard-negative mining for the finder."""

import itertools
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from uav_perception.datatypes import Floats
from uav_perception.detection.heatmap import STRIDE, finder_input, read_boxes
from uav_perception.models.finder import FinderNet
from uav_perception.training.finder_data import PATCH, FinderPatches
from uav_perception.training.fitting import fit, mixed_precision, training_device
from uav_perception.training.halmstad import Clip

_BATCH = 16
_CORE = 0.5
_CROWDING = 1.0  # patches hold more targets than frames do, by about this in log odds
_MINING_PERIOD = 100
_CELLS = PATCH // STRIDE
_MIDDLES = np.stack(np.meshgrid(np.arange(_CELLS), np.arange(_CELLS))) + 0.5


def target_maps(boxes: Floats) -> Floats:
    """Each cell's nearness to a centre, offset (2), log size (2), and weights as centre and size.

    Labels are loose, so every cell in a box's core counts as its centre, sharing one weight.
    """
    maps = np.zeros((7, _CELLS, _CELLS), np.float32)
    for *box, trust in boxes:
        size = np.array(box[2:]) / STRIDE
        offset = (np.array(box[:2]) / STRIDE + size / 2)[:, None, None] - _MIDDLES
        spread = np.maximum(size / 6, 0.65)[:, None, None]
        heat = np.exp(-0.5 * ((offset / spread) ** 2).sum(axis=0))
        core = (heat > maps[0]) & (heat > _CORE)
        maps[1:3, core] = offset[:, core]
        maps[3:5, core] = np.log(size)[:, None]
        maps[5, core] = heat[core] / heat[core].sum()
        maps[6, core] = trust * maps[5, core]
        np.maximum(maps[0], heat, out=maps[0])
    return maps


def finder_loss(maps: Tensor, targets: Tensor) -> Tensor:
    """A focal loss on the scores, lenient near a centre, and L1 on offset and size."""
    logits, heat, weights = maps[:, 0] + _CROWDING, targets[:, 0], targets[:, 5]
    score = logits.sigmoid()
    on_centres = weights * (1 - score) * functional.logsigmoid(logits)
    elsewhere = (1 - heat / _CORE).clamp(min=0) ** 4 * score * functional.logsigmoid(-logits)
    error = (maps[:, 1:5] - targets[:, 1:5]).abs()
    geometry = 0.5 * error[:, :2] * targets[:, 5:6] + 1.5 * error[:, 2:] * targets[:, 6:7]
    return (geometry.sum() - (on_centres + elsewhere).sum()) / len(maps)


def train_finder(clips: list[Clip], *, minutes: float, seed: int, path: Path) -> None:
    rng, device = np.random.default_rng(seed), training_device()
    torch.manual_seed(seed)
    patches = FinderPatches(clips, rng)
    net: nn.Module = FinderNet().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    steps = itertools.count(1)

    def infer(pictures: np.ndarray) -> Tensor:
        with mixed_precision(device):
            maps: Tensor = net(torch.from_numpy(pictures).to(device))
        return maps.float()

    @torch.no_grad()
    def mine() -> None:
        net.eval()
        for count in range(60):
            index = patches.pick_frame(rendered=count % 3 == 0)
            grey = patches.frames[index].grey
            maps = infer(finder_input(grey))[0].cpu().contiguous().numpy()
            boxes, scores = read_boxes(maps, grey.shape[1], grey.shape[0])
            patches.note_mistakes(index, boxes[scores > 0.1][:4])
        net.train()

    def loss_of_batch() -> Tensor:
        if next(steps) % _MINING_PERIOD == 0:
            mine()
        pictures, boxes = zip(*(patches.sample() for _ in range(_BATCH)), strict=True)
        targets = torch.from_numpy(np.stack([target_maps(own) for own in boxes])).to(device)
        return finder_loss(infer(np.stack(pictures)[:, None]), targets)

    fit(net, loss_of_batch, minutes, path)
