"""A quick score on a few held-out frames, for the training curves."""

import itertools

import numpy as np
import torch
from torch import nn

from uav_perception.datasets.clip import Clip
from uav_perception.detection.device_finder import DeviceFinder
from uav_perception.detection.finder import Shot
from uav_perception.evaluation.detection_scores import Judged, judge, precisions
from uav_perception.imaging.decoding import decode
from uav_perception.inference.model_file import card_of
from uav_perception.models.catalogue import ARCHITECTURES

_MOST_FRAMES = 48


class Validator:
    """The default finder names nothing, so it is scored as if there were one class."""

    def __init__(self, clips: list[Clip], architecture: str, device: torch.device) -> None:
        self._card = card_of(architecture, ARCHITECTURES[architecture]().inputs)  # type: ignore[arg-type]
        self._device, self._cases = device, []
        chosen = clips[:: -(-len(clips) // _MOST_FRAMES)]
        for clip in chosen:
            for frame in itertools.islice(clip.frames(every=15), _MOST_FRAMES // len(chosen)):
                thermal = frame.thermal and decode(frame.thermal, colour=False).copy()
                shot = Shot(frame.band or "rgb", decode(frame.picture), thermal, frame.ir_to_rgb)
                labels = frame.labels * bool(self._card.classes)
                self._cases.append((shot, np.column_stack([labels, frame.boxes])))

    def __call__(self, net: nn.Module) -> dict[str, float]:
        finder, pictures = DeviceFinder(net, self._card, self._device, "torch"), []
        for shot, truth in self._cases:
            boxes, scores, classes = finder.find([shot])[0]
            pictures.append(Judged(truth, np.column_stack([classes.argmax(axis=1), boxes, scores])))
        return {"val mAP50": precisions(judge(pictures))["mAP50"] or 0.0}
