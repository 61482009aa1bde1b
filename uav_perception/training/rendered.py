"""Rendered targets, varied far more widely than the simulator's airport varies them."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from uav_perception.datatypes import Floats, Pixels
from uav_perception.simulation.shapes import SHAPES
from uav_perception.simulation.sprites import Sprite, attitude, paint, render


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


class RenderedTarget:
    """One random specimen of a class, seen from below through a random camera."""

    def __init__(self, rng: Generator, label: str, span: float) -> None:
        self._shape = SHAPES[label](rng)
        self._span = span
        self._to_viewer = attitude(0, min(rng.exponential(0.3), 1.3)).T
        lean = 0.3 if label == "bird" else 0.14
        self._angles = np.array([rng.uniform(0, math.tau), *rng.normal(0, lean, 2)])
        self._rates = rng.normal(0, 0.02 if label == "airplane" else 1, 3) * (0.3, 0.1, 0.1)
        self._start = rng.uniform(0, 100)
        self._thermal = rng.random() < 0.5
        self._blur = rng.uniform(0.45, 1.1 if self._thermal else 0.9)
        self._gain = log_uniform(rng, 1, 3.5) if self._thermal else 1.0

    def sprite(self, centre: Floats, time: float = 0.0) -> Sprite:
        rotation = self._to_viewer @ attitude(*(self._angles + time * self._rates))
        return render(self._shape(self._start + time), rotation, self._span, centre, self._blur)

    def cover(self, sprite: Sprite) -> Floats:
        """A thermal camera shows heat, and its gain saturates hot parts into a blob."""
        return np.minimum(self._gain * sprite.heat, 1) if self._thermal else sprite.cover

    def draw(self, picture: Pixels, sprite: Sprite, level: float) -> None:
        paint(picture, sprite, self.cover(sprite), level)


def degrade(picture: Pixels, rng: Generator, *, noise: float, quality: int | None) -> Pixels:
    """8-bit pixels after sensor noise and, given a quality, JPEG."""
    noisy = picture + noise * rng.standard_normal(picture.shape, np.float32)
    pixels = np.clip(noisy + 0.5, 0, 255).astype(np.uint8)
    if quality is None:
        return pixels
    encoded = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE))
