"""Balanced sampling and augmentation for the namer."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from uav_perception.datatypes import LABELS, Floats
from uav_perception.models.namer import NamerNet
from uav_perception.naming.silhouette import WINDOW, describe
from uav_perception.training.fitting import fit, mixed_precision, training_device
from uav_perception.training.halmstad import Clip
from uav_perception.training.namer_data import Run, real_runs, rendered_runs

_PER_GROUP = 8
_RENDERED_PER_CLIP = 20


def train_namer(clips: list[Clip], *, minutes: float, seed: int, path: Path) -> None:
    """Each batch holds every class equally, from each of visible, thermal and rendered."""
    rng, device = np.random.default_rng(seed), training_device()
    torch.manual_seed(seed)
    groups: dict[tuple[int, str], list[Run]] = defaultdict(list)
    for clip in tqdm(clips, desc="cutting silhouettes", disable=None):
        runs = real_runs(clip, rng)
        for index in range(_RENDERED_PER_CLIP):
            runs += rendered_runs(index % len(LABELS), rng)
        for run in runs:
            groups[run.label, run.source].append(run)
    net = NamerNet().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def loss_of_batch() -> Tensor:
        runs = [own[i] for own in groups.values() for i in rng.integers(len(own), size=_PER_GROUP)]
        descriptions = torch.from_numpy(np.stack([_sample(run, rng) for run in runs])).to(device)
        labels = torch.tensor([run.label for run in runs], device=device)
        inputs = _warp(descriptions).contiguous(memory_format=torch.channels_last)
        with mixed_precision(device):
            logits = net(inputs)
        return functional.cross_entropy(logits.float(), labels, label_smoothing=0.05)

    fit(net, loss_of_batch, minutes, path)


def _sample(run: Run, rng: Generator) -> Floats:
    """A window at 10 to 30 frames a second, sometimes as short as a new track's."""
    length = WINDOW if rng.random() < 0.85 else int(rng.integers(1, WINDOW))
    step = min(int(rng.choice([1, 1, 2, 3])), len(run.silhouettes) // length)
    start = rng.integers(len(run.silhouettes) - step * (length - 1))
    window = run.silhouettes[start::step][:length] / np.float32(255)
    return describe(window ** np.float32(np.exp(rng.normal(0, 0.25))))


def _warp(descriptions: Tensor) -> Tensor:
    """Mirror, tilt, stretch and shift each description a little."""
    count = len(descriptions)
    angle = 0.2 * torch.randn(count)
    rotation = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(-1, 2, 2)
    stretch = (0.1 * torch.randn(count, 1, 2)).exp()
    stretch[:, 0, 0] *= torch.randn(count).sign()
    maps = torch.cat([rotation * stretch, 0.03 * torch.randn(count, 2, 1)], 2)
    grid = functional.affine_grid(maps, list(descriptions.shape), align_corners=False)
    return functional.grid_sample(descriptions, grid.to(descriptions.device), align_corners=False)
