"""A target's outline, freed of its sky, polarity, brightness, position and size.

The scenes in public data give the class away, so the naming net is shown nothing else.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from uav_perception.datatypes import Crop, Floats
from uav_perception.imaging.crops import CROP_SIZE

SILHOUETTE_SIZE = 32
WINDOW = 8
_RADIUS_IN_SILHOUETTE = 5.5
_SMALLEST_RADIUS = 1.5  # camera pixels; a dot stays a dot

_offsets = np.abs(np.linspace(-1, 1, CROP_SIZE, dtype=np.float32))
_RIM = np.flatnonzero(np.maximum.outer(_offsets, _offsets) > 0.9)[::2]
_TAPER = np.clip((1.1 - np.hypot.outer(_offsets, _offsets)) / 0.4, 0, 1)


@dataclass(frozen=True)
class Silhouette:
    """`radius` is the target's RMS radius in camera pixels."""

    pixels: Floats
    radius: float


def silhouette(crop: Crop) -> Silhouette | None:
    """The crop's silhouette, or None if nothing stands out from its rim."""
    rim = np.sort(crop.pixels.ravel()[_RIM])
    low, sky, high = rim[[len(rim) // 4, len(rim) // 2, 3 * len(rim) // 4]].tolist()
    contrast = np.abs(crop.pixels.astype(np.float32) - sky) * _TAPER
    peak = float(contrast.max())
    if peak < 2:
        return None
    floor = min(0.2 * peak + (high - low), 0.7 * peak)
    moments = cv2.moments(np.maximum(contrast - floor, 0))
    mass = moments["m00"]
    radius = math.sqrt(max(moments["mu20"] + moments["mu02"], 0) / mass)
    pixel = CROP_SIZE / crop.side
    zoom = _RADIUS_IN_SILHOUETTE / max(radius, _SMALLEST_RADIUS * pixel)
    middle = (SILHOUETTE_SIZE - 1) / 2
    to_silhouette = np.array(
        [
            [zoom, 0, middle - zoom * moments["m10"] / mass],
            [0, zoom, middle - zoom * moments["m01"] / mass],
        ]
    )
    pixels = cv2.warpAffine(contrast / peak, to_silhouette, (SILHOUETTE_SIZE, SILHOUETTE_SIZE))
    return Silhouette(np.asarray(pixels, np.float32), radius / pixel)


def describe(window: Floats) -> Floats:
    """The naming net's four channels from successive silhouettes, oldest first.

    They are the newest, the mean, the spread and the mean change, where wing beats show.
    """
    mean = window.mean(axis=0)
    spread = np.abs(window - mean).mean(axis=0)
    change = np.abs(window[1:] - window[:-1]).sum(axis=0) / max(len(window) - 1, 1)
    return np.stack([window[-1], mean, 3 * spread, 3 * change])
