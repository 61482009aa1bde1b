"""Training patches for the finder: real and rendered targets on real and rendered ground.

The net is fully convolutional, so small patches teach it what whole frames would, far faster.
"""

import string

import cv2
import numpy as np
from numpy.random import Generator
from tqdm import tqdm

from uav_perception.datatypes import LABELS, Floats, Pixels
from uav_perception.imaging.decoding import to_grey
from uav_perception.simulation.backdrop import backdrop
from uav_perception.training.halmstad import Clip, LabelledFrame
from uav_perception.training.rendered import RenderedTarget, degrade, log_uniform

PATCH = 128
_NO_BOXES = np.zeros((0, 4))
_KEPT_MISTAKES = 4000


class FinderPatches:
    """An endless source of patches, which learns where the net goes wrong."""

    def __init__(self, clips: list[Clip], rng: Generator, *, backdrops: int = 100) -> None:
        self._rng = rng
        # Drone clips are half the set and show few scenes, so fewer of their frames are kept.
        self.frames = [
            frame
            for clip in tqdm(clips, desc="reading clips", disable=None)
            for frame in clip.frames(every=31 if "DRONE" in clip.name else 13)
        ]
        self._real = len(self.frames)
        nothing = np.zeros(0, int)
        for _ in range(backdrops):
            for picture in backdrop(rng, 640, 512, int(rng.integers(250, 470))).values():
                self.frames.append(LabelledFrame(to_grey(picture), _NO_BOXES, nothing, nothing))
        self._mistakes: list[tuple[int, Floats]] = []

    def note_mistakes(self, index: int, found: Floats) -> None:
        """Remember boxes found on clutter in frame `index`.

        Those in plain sky are left alone: the data set has unlabelled birds.
        """
        frame = self.frames[index]
        for centre in found[:, :2] + found[:, 2:] / 2:
            apart = np.abs(frame.boxes[:, :2] + frame.boxes[:, 2:] / 2 - centre)
            around = cv2.getRectSubPix(frame.grey, (32, 32), tuple(centre.tolist()))
            textured = np.ptp(np.percentile(around, (5, 95))) > 14
            if textured and not (apart < frame.boxes[:, 2:] / 2 + 8).all(axis=1).any():
                self._mistakes.append((index, centre))
        del self._mistakes[:-_KEPT_MISTAKES]

    def sample(self) -> tuple[Pixels, Floats]:
        """A patch and its boxes, each with a fifth column: how far its size can be trusted."""
        rng = self._rng
        patch, boxes = self._cut()
        labelled = [np.column_stack([boxes, np.ones(len(boxes))])]
        if rng.random() < 0.12:
            _overlay(patch, rng, boxes)
        patch = (patch - patch.mean()) * log_uniform(rng, 0.55, 1.5) + rng.uniform(70, 185)
        patch = np.clip(patch, 0, 255)
        for _ in range(rng.choice([0, 0, 1, 1, 2])):
            labelled.append(_add_target(patch, rng, np.vstack(labelled)))
        if rng.random() < 0.3:
            patch = 255 - patch
        noise = log_uniform(rng, 0.3, 4) if rng.random() < 0.6 else 0
        quality = int(rng.integers(45, 96)) if rng.random() < 0.3 else None
        return degrade(patch, rng, noise=noise, quality=quality), np.vstack(labelled)

    def _choose(self) -> tuple[LabelledFrame, Floats]:
        rng, kind = self._rng, self._rng.random()
        if kind < 0.2 and self._mistakes:
            index, centre = self._mistakes[rng.integers(len(self._mistakes))]
            return self.frames[index], centre
        first, end = (self._real, len(self.frames)) if kind > 0.9 else (0, self._real)
        frame = self.frames[rng.integers(first, end)]
        if kind < 0.65 and len(frame.boxes):
            box = frame.boxes[rng.integers(len(frame.boxes))]
            return frame, box[:2] + box[2:] / 2
        return frame, frame.grey.shape[::-1] * rng.random(2) ** (1, 0.6)

    def _cut(self) -> tuple[Floats, Floats]:
        rng = self._rng
        frame, focus = self._choose()
        size = np.array(frame.grey.shape[::-1])
        zoom = 1.0 if rng.random() < 0.4 else log_uniform(rng, 0.55, 1.8)
        side = min(round(PATCH / zoom), int(size.min()))
        corner = np.clip(focus - side * rng.uniform(0.1, 0.9, 2), 0, size - side).astype(int)
        square = frame.grey[corner[1] : corner[1] + side, corner[0] : corner[0] + side]
        filtering = cv2.INTER_AREA if side > PATCH else cv2.INTER_LINEAR
        patch = cv2.resize(square, (PATCH, PATCH), interpolation=filtering)
        boxes = (frame.boxes - (*corner, 0, 0)) * PATCH / side
        if rng.random() < 0.5:
            patch, boxes[:, 0] = patch[:, ::-1], PATCH - boxes[:, 0] - boxes[:, 2]
        return np.ascontiguousarray(patch, np.float32), boxes


def _add_target(patch: Floats, rng: Generator, taken: Floats) -> Floats:
    """Draw a target if it would stand out from what is behind it; return its label rows."""
    span = log_uniform(rng, 3.5, 30) if rng.random() < 0.85 else log_uniform(rng, 30, 110)
    centre = rng.uniform(3, PATCH - 3, 2)
    apart = np.abs(taken[:, :2] + taken[:, 2:4] / 2 - centre)
    if (apart < taken[:, 2:4] / 2 + span / 2 + 6).all(axis=1).any():
        return np.zeros((0, 5))
    target = RenderedTarget(rng, str(rng.choice([*LABELS, "drone"])), span)
    sprite = target.sprite(centre)
    behind = cv2.getRectSubPix(patch, (int(span) + 14,) * 2, tuple(centre.tolist()))
    ground, clutter = float(behind.mean()), float(behind.std())
    level = ground + rng.uniform(0.1, 1) * (float(rng.choice([0, 270])) - ground)
    if abs(level - ground) * target.cover(sprite).max() < max(12, 4.5 * clutter):
        return np.zeros((0, 5))
    target.draw(patch, sprite, level)
    size = 1.1 * sprite.box[2:] + 9  # as loose as the real labels
    return np.array([[*(sprite.box[:2] + (sprite.box[2:] - size) / 2), *size, 0.3]])


def _overlay(patch: Floats, rng: Generator, boxes: Floats) -> None:
    """Burn in text or a reticle, as many cameras do, clear of the targets."""
    ink = np.zeros(patch.shape, np.uint8)
    x, y = rng.integers(0, PATCH, 2).tolist()
    if rng.random() < 0.65:
        text = "".join(rng.choice(list(string.digits * 3 + string.ascii_letters + ":-/ "), 12))
        font, scale = int(rng.choice([0, 1, 2])), rng.uniform(0.35, 0.9)
        cv2.putText(
            ink, text[: rng.integers(3, 13)], (x - 30, y), font, scale, (255,), 1, cv2.LINE_AA
        )
    else:
        gap, arm = int(rng.integers(0, 10)), int(rng.integers(14, 60))
        for dx, dy in ((1, 0), (-1, 0), (0, 1), (0, -1)):
            cv2.line(
                ink,
                (x + dx * gap, y + dy * gap),
                (x + dx * (gap + arm), y + dy * (gap + arm)),
                (255,),
            )
    for left, top, width, height in np.maximum(boxes, 0).astype(int):
        ink[top : top + height, left : left + width] = 0
    patch += ink / np.float32(255) * (float(rng.choice([0, 255, 255])) - patch)
