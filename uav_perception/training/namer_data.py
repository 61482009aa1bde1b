"""Runs of silhouettes, real and rendered, for training the namer."""

from collections import defaultdict
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from uav_perception.datatypes import LABELS, Band, Floats, Pixels
from uav_perception.imaging.crops import cut_crop
from uav_perception.naming.silhouette import WINDOW, silhouette
from uav_perception.simulation.backdrop import fractal_noise
from uav_perception.training.halmstad import Clip
from uav_perception.training.rendered import RenderedTarget, degrade, log_uniform

_RATE = 30


@dataclass(frozen=True)
class Run:
    """One target's silhouettes at 30 a second, stored as bytes."""

    label: int
    source: str
    silhouettes: Pixels


def real_runs(clip: Clip, rng: Generator) -> list[Run]:
    """Each labelled target as recorded, and as it would look from further away."""
    zooms = (1.0, rng.uniform(0.65, 0.95), rng.uniform(0.4, 0.65))
    noise = rng.uniform(0.3, 2)
    found: dict[tuple[int, int, float], list[Pixels]] = defaultdict(list)
    for frame in clip.frames(every=clip.fps // _RATE):
        for box, identity, label in zip(frame.boxes, frame.identities, frame.labels, strict=True):
            side = int(2.5 * box[2:].max()) + 40
            middle = np.round(box[:2] + box[2:] / 2) + (side - 1) % 2 / 2
            around = cv2.getRectSubPix(frame.grey, (side, side), tuple(middle.tolist()))
            for zoom in zooms:
                seen = around
                if zoom < 1:
                    small = cv2.resize(around, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
                    seen = degrade(small, rng, noise=noise, quality=None)
                size = box[2:] * zoom * rng.uniform(0.92, 1.08)
                centre = len(seen) / 2 + rng.normal(0, 0.6, 2)
                found[label, identity, zoom] += _outline(seen, centre, size, clip.band)
    return [
        Run(int(label), clip.band, np.stack(run))
        for (label, _, _), run in found.items()
        if len(run) >= WINDOW
    ]


def rendered_runs(label: int, rng: Generator) -> list[Run]:
    """Half a second of one rendered target; empty if it was too faint to see."""
    span = log_uniform(rng, 5, 50)
    target = RenderedTarget(rng, LABELS[label], span)
    side, looseness = int(2 * span) + 30, rng.uniform(5, 16)
    clouds = log_uniform(rng, 0.1, 4) * fractal_noise(rng, side, side, cell=32, roughness=0.5)
    level, noise = 120 + log_uniform(rng, 35, 135), log_uniform(rng, 0.3, 3)
    quality = int(rng.integers(60, 96)) if rng.random() < 0.5 else None
    centre, drift = side / 2 + rng.normal(0, 1, 2), rng.normal(0, 0.2, 2)
    run = []
    for step in range(2 * WINDOW):
        picture = 120 + clouds
        sprite = target.sprite(centre + step * drift, step / _RATE)
        target.draw(picture, sprite, level)
        seen = degrade(picture, rng, noise=noise, quality=quality)
        middle = sprite.box[:2] + sprite.box[2:] / 2 + rng.normal(0, 0.6, 2)
        run += _outline(seen, middle, 1.1 * sprite.box[2:] + looseness, "rgb")
    return [Run(label, "rendered", np.stack(run))] if len(run) >= WINDOW else []


def _outline(grey: Pixels, centre: Floats, size: Floats, band: Band) -> list[Pixels]:
    found = silhouette(cut_crop(grey, np.concatenate([centre - size / 2, size]), band))
    return [] if found is None else [(found.pixels * 255).astype(np.uint8)]
