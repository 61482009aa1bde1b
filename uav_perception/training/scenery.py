"""Random grey scenes full of what a finder mistakes for targets.

The public training clips show a few fields. These add cumulus, hills, towns, sea, bare
trees, wires and cranes, with no attempt at beauty.
"""

import math

import cv2
import numpy as np
from numpy.random import Generator

from uav_perception.datatypes import Floats, Pixels
from uav_perception.simulation.backdrop import fractal_noise
from uav_perception.training.rendered import log_uniform

_HEIGHT, _WIDTH = 384, 512
_ROWS, _COLUMNS = np.mgrid[:_HEIGHT, :_WIDTH].astype(np.float32)


def random_scene(rng: Generator) -> Pixels:
    centre = rng.uniform(0.3, 0.7, 2) * (_WIDTH, _HEIGHT)
    vignette = ((_COLUMNS - centre[0]) ** 2 + (_ROWS - centre[1]) ** 2) / _WIDTH**2
    scene = rng.uniform(40, 190) + rng.normal(0, 0.1) * _ROWS + rng.normal(0, 70) * vignette
    scene = scene.astype(np.float32)
    layers = (
        (_clouds, 0.55),
        (_puffs, 0.3),
        (_hills, 0.35),
        (_sea, 0.12),
        (_town, 0.35),
        (_trees, 0.2),
    )
    for draw, chance in (*layers, (_structures, 0.4)):
        if rng.random() < chance:
            draw(scene, rng)
    scene = cv2.GaussianBlur(scene, (0, 0), log_uniform(rng, 0.5, 1.8))
    if rng.random() < 0.4:  # the detail enhancement of thermal cameras
        scene = scene + rng.uniform(0.5, 2) * (scene - cv2.GaussianBlur(scene, (0, 0), 3))
    return np.asarray(np.clip(scene, 0, 255), np.uint8)


def _noise(rng: Generator, cell: float, roughness: float) -> Floats:
    return fractal_noise(rng, _HEIGHT, _WIDTH, cell=round(cell), roughness=roughness)


def _level(rng: Generator) -> tuple[float]:
    return (rng.uniform(10, 245),)


def _clouds(scene: Pixels, rng: Generator) -> None:
    density = _noise(rng, log_uniform(rng, 32, 160), rng.uniform(0.45, 0.68))
    cover = np.tanh(np.maximum(density - rng.uniform(-0.6, 1.2), 0) * log_uniform(rng, 0.5, 5))
    billows = np.abs(_noise(rng, 32, 0.55))
    relief = cv2.GaussianBlur(billows - np.roll(billows, 3, axis=0), (0, 0), 1)
    shade = rng.choice([-0.5, 1, 1]) * rng.uniform(25, 110)
    scene += cover * (shade + rng.uniform(0, 40) * relief + rng.uniform(-15, 15) * billows)


def _puffs(scene: Pixels, rng: Generator) -> None:
    """Small fair-weather clouds: as lonely as a target, but ragged and soft."""
    seeds = np.zeros_like(scene)
    for x, y in (rng.random((rng.integers(3, 14), 2)) * (_WIDTH, _HEIGHT)).astype(int).tolist():
        wide = log_uniform(rng, 5, 30)
        axes = round(wide), round(wide * rng.uniform(0.2, 0.55))
        cv2.ellipse(
            seeds, (x, y), axes, rng.normal(0, 8), 0, 360, (rng.uniform(0.4, 1),), cv2.FILLED
        )
    density = cv2.GaussianBlur(seeds, (0, 0), 3) * (1 + 0.45 * _noise(rng, 8, 0.7))
    scene += rng.choice([-0.4, 1, 1]) * log_uniform(rng, 12, 110) * np.maximum(density - 0.1, 0)


def _hills(scene: Pixels, rng: Generator) -> None:
    for base in np.sort(rng.uniform(0, 0.8 * _HEIGHT, rng.integers(1, 4))):
        ridge = base + rng.uniform(3, 30) * _noise(rng, 128, rng.uniform(0.4, 0.7))[0]
        texture = _noise(rng, log_uniform(rng, 6, 48), rng.uniform(0.6, 1.0))
        patches = np.tanh(3 * _noise(rng, 16, 0.7)) * rng.uniform(0, 1)
        ground = rng.uniform(60, 190) + log_uniform(rng, 4, 24) * (texture + patches)
        np.copyto(scene, ground, where=ridge < _ROWS)


def _sea(scene: Pixels, rng: Generator) -> None:
    waves = cv2.resize(_noise(rng, 4, 0.9)[:, : _WIDTH // 3], (_WIDTH, _HEIGHT))
    water = rng.uniform(40, 180) + log_uniform(rng, 2, 14) * waves * (1 + 0.3 * waves)
    np.copyto(scene, water, where=rng.uniform(0.1, 0.7) * _HEIGHT < _ROWS)


def _town(scene: Pixels, rng: Generator) -> None:
    scale = log_uniform(rng, 0.3, 2)
    for top in np.sort(rng.integers(40, _HEIGHT, round(rng.uniform(3, 12) / scale))).tolist():
        left, width = int(rng.integers(-30, _WIDTH)), int(scale * rng.uniform(25, 110))
        wall = rng.uniform(40, 230)
        cv2.rectangle(scene, (left, top), (left + width, _HEIGHT), (wall,), cv2.FILLED)
        pitch = np.maximum(scale * rng.uniform(6, 20, 2), 4)
        pane, glass = pitch * rng.uniform(0.3, 0.9, 2), rng.normal(0, 45)
        for x in np.arange(left + 2, left + width - pane[0], pitch[0]):
            for y in np.arange(top + 4, _HEIGHT, pitch[1]):
                corners = (int(x), int(y)), (int(x + pane[0]), int(y + pane[1]))
                cv2.rectangle(scene, *corners, (wall + glass * rng.uniform(0.5, 1.3),), cv2.FILLED)
        for x in rng.integers(left, left + width, rng.integers(5)).tolist():
            wide, tall = (scale * rng.uniform((0, 3), (10, 22))).astype(int).tolist()
            cv2.rectangle(scene, (x, top - tall), (x + wide, top), _level(rng), cv2.FILLED)


def _trees(scene: Pixels, rng: Generator) -> None:
    level, leafy = _level(rng), rng.choice([0, 0.1, 1])

    def branch(x: float, y: float, angle: float, length: float, depth: int) -> None:
        tip = x + length * math.sin(angle), y - length * math.cos(angle)
        end = round(tip[0]), round(tip[1])
        cv2.line(scene, (round(x), round(y)), end, level, max(depth - 2, 1), cv2.LINE_AA)
        if depth < 2 and rng.random() < leafy:
            cv2.circle(scene, end, int(rng.integers(1, 4)), (level[0] + rng.normal(0, 15),), -1)
        for _ in range(rng.integers(2, 4) if depth else 0):
            branch(*tip, angle + rng.normal(0, 0.5), length * rng.uniform(0.5, 0.85), depth - 1)

    for x in rng.uniform(0, _WIDTH, rng.integers(1, 5)):
        branch(x, _HEIGHT, 0, rng.uniform(25, 100), 5)


def _structures(scene: Pixels, rng: Generator) -> None:
    """Masts with lamps or cross-arms, lattice jibs, and wires with spacers."""
    for _ in range(rng.integers(1, 6)):
        level, thick = _level(rng), int(rng.integers(1, 4))
        x, y = int(rng.integers(_WIDTH)), int(rng.integers(30, _HEIGHT - 30))
        kind = rng.random()
        if kind < 0.25:
            rise = int(rng.normal(0, 80))
            cv2.line(scene, (0, y), (_WIDTH, y + rise), level, min(thick, 2))
            cv2.ellipse(scene, (x, y + rise * x // _WIDTH), (6, 2), 0, 0, 360, level, cv2.FILLED)
            continue
        cv2.line(scene, (x + int(rng.normal(0, 4)), _HEIGHT), (x, y), level, thick)
        if kind < 0.8:
            for drop in range(int(rng.integers(1, 4))):
                head = rng.integers((2, 0), (14, 5)).tolist()
                middle = x + int(rng.choice([0, head[0]])), y + 9 * drop
                cv2.ellipse(scene, middle, head, 0, 0, 360, level, cv2.FILLED)
        else:
            step, count = int(rng.choice([-1, 1]) * rng.integers(5, 12)), int(rng.integers(6, 20))
            zigzag = np.array([(x + step * n, y + abs(step) * (n % 2)) for n in range(count)])
            cv2.polylines(scene, [zigzag, zigzag[::2], zigzag[1::2]], isClosed=False, color=level)
