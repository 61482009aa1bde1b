"""The optimisation loop that both nets use."""

import math
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from tqdm import tqdm

from uav_perception.training.export import export_model

_CHECKPOINT_SECONDS = 120


def training_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where the hardware has it; emulated, it is slower than float32."""
    native = torch.cuda.is_bf16_supported() if device.type == "cuda" else _cpu_has_bfloat16()
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


def _cpu_has_bfloat16() -> bool:
    return bool(torch.cpu._is_avx512_bf16_supported())  # noqa: SLF001 - torch has no public test


def fit(net: nn.Module, loss_of_batch: Callable[[], Tensor], minutes: float, path: Path) -> None:
    """AdamW with warm-up and cosine decay over a time budget.

    The running average of the weights goes to `path` at the end and every two minutes, so a run
    that is cut short still leaves a model.
    """
    optimiser = torch.optim.AdamW(net.parameters(), weight_decay=0.03, fused=True)
    average = AveragedModel(net, multi_avg_fn=get_ema_multi_avg_fn(0.995), use_buffers=True)  # type: ignore[no-untyped-call]
    budget, start = 60 * minutes, time.monotonic()
    saved, steps, smoothed = start, 0, 0.0
    with tqdm(total=round(budget), desc=path.stem, unit="s", mininterval=5) as progress:
        while (done := (time.monotonic() - start) / budget) < 1:
            rate = 4e-3 * min(0.02 + done / 0.02, 1) * (0.505 + 0.495 * math.cos(math.pi * done))
            optimiser.param_groups[0]["lr"] = rate
            loss = loss_of_batch()
            optimiser.zero_grad()
            torch.autograd.backward(loss)
            nn.utils.clip_grad_norm_(net.parameters(), 5.0)
            optimiser.step()
            average.update_parameters(net)
            steps += 1
            smoothed += (loss.item() - smoothed) / min(steps, 200)
            progress.set_postfix(steps=steps, loss=f"{smoothed:.3f}", refresh=False)
            progress.update(int(done * budget) - progress.n)
            if time.monotonic() - saved > _CHECKPOINT_SECONDS:
                export_model(average.module, path)
                saved = time.monotonic()
    export_model(average.module, path)
