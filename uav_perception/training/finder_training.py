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

_BATCH = 32
_MINING_PERIOD = 100
_CELLS = PATCH // STRIDE
_MIDDLES = np.stack(np.meshgrid(np.arange(_CELLS), np.arange(_CELLS))) + 0.5


def target_maps(boxes: Floats) -> Floats:
    """Heat, offset (2), log size (2), and the weights of offset and size, for each cell."""
    maps = np.zeros((7, _CELLS, _CELLS), np.float32)
    for *box, trust in boxes:
        size = np.array(box[2:]) / STRIDE
        offset = (np.array(box[:2]) / STRIDE + size / 2)[:, None, None] - _MIDDLES
        spread = np.maximum(size / 6, 0.6)[:, None, None]
        heat = np.minimum(np.exp(-0.5 * ((offset / spread) ** 2).sum(axis=0)), 0.99)
        heat[((offset >= -0.5) & (offset < 0.5)).all(axis=0)] = 1
        near = (heat > maps[0]) & (heat > 0.15)
        maps[1:3, near] = offset[:, near]
        maps[3:5, near] = np.log(size)[:, None]
        maps[5, near] = heat[near] / heat[heat > 0.15].sum()
        maps[6, near] = trust * maps[5, near]
        np.maximum(maps[0], heat, out=maps[0])
    return maps


def finder_loss(maps: Tensor, targets: Tensor) -> Tensor:
    """CenterNet's focal loss on the heat, and L1 on offset and size."""
    logits, heat = maps[:, 0], targets[:, 0]
    score, centres = logits.sigmoid(), heat == 1
    on_centres = (1 - score) ** 2 * functional.logsigmoid(logits)
    elsewhere = (1 - heat) ** 4 * score**2 * functional.logsigmoid(-logits)
    error = (maps[:, 1:5] - targets[:, 1:5]).abs()
    geometry = error[:, :2] * targets[:, 5:6] + error[:, 2:] * targets[:, 6:7]
    focal = -torch.where(centres, on_centres, elsewhere).sum()
    return (focal + geometry.sum()) / centres.sum().clamp(min=1)


def train_finder(clips: list[Clip], *, minutes: float, seed: int, path: Path) -> None:
    rng, device = np.random.default_rng(seed), training_device()
    torch.manual_seed(seed)
    patches = FinderPatches(clips, rng, backdrops=max(len(clips) // 4, 1))
    net: nn.Module = FinderNet().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    steps = itertools.count(1)

    def infer(pictures: np.ndarray) -> Tensor:
        with mixed_precision(device):
            maps: Tensor = net(torch.from_numpy(pictures).to(device))
        return maps.float()

    @torch.no_grad()
    def mine() -> None:
        net.eval()
        for index in rng.integers(len(patches.frames), size=60).tolist():
            grey = patches.frames[index].grey
            maps = infer(finder_input(grey))[0].cpu().contiguous().numpy()
            boxes, scores = read_boxes(maps, grey.shape[1], grey.shape[0])
            patches.note_mistakes(index, boxes[scores > 0.12][:4])
        net.train()

    def loss_of_batch() -> Tensor:
        if next(steps) % _MINING_PERIOD == 0:
            mine()
        pictures, boxes = zip(*(patches.sample() for _ in range(_BATCH)), strict=True)
        targets = torch.from_numpy(np.stack([target_maps(own) for own in boxes])).to(device)
        return finder_loss(infer(np.stack(pictures)[:, None]), targets)

    fit(net, loss_of_batch, minutes, path)
