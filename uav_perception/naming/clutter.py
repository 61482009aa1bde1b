"""Whether a track is only part of the scene, or of the lens."""

import math

import numpy as np

from uav_perception.datatypes import DRONE, Crop
from uav_perception.naming.opinion import CLUTTER, Opinion
from uav_perception.naming.silhouette import Silhouette

_MEMORY = 1.5
_GRACE = 3.0  # seconds for which a sign of life covers a poor view
_FADE_AFTER = 1.7  # sooner than a caution comes
_CLEAR_SCORE = 0.5
_PLAIN_SKY = 0.38
_MAY_BE_A_DRONE = 0.3
_SURELY_A_DRONE = 0.85


class ClutterTest:
    """Stillness alone never makes clutter, so a hovering drone never fades.

    A *clear* track is one that the finder is sure of, that has a target's shape and that stands in
    plain sky. It is clutter only if it has never moved at all and has no drone's shape. Any other
    track is clutter unless it has lately been clear, crossed the scene, or plainly been a drone.
    """

    def __init__(self, seconds: float) -> None:
        self.is_clutter = False
        self._born = self._last = seconds
        self._sums, self._looks = np.zeros(3), 0.0
        self._has_moved = False
        self._alive_at = -math.inf

    def add(
        self,
        seconds: float,
        look: Opinion,
        outline: Silhouette,
        crop: Crop,
        *,
        score: float,
        travel: tuple[float, float],
    ) -> None:
        """`travel` is in pixels, lately and ever."""
        kept, self._last = math.exp(-max(seconds - self._last, 0) / _MEMORY), seconds
        self._sums = kept * self._sums + (
            look.by_shape[DRONE],
            look.by_shape[CLUTTER],
            outline.texture,
        )
        self._looks = kept * self._looks + 1
        drone, scenery, texture = (self._sums / self._looks).tolist()
        lately, ever = travel
        self._has_moved |= ever > 1.2 + 0.4 * look.radius
        plain = texture < _PLAIN_SKY
        # In plain sky there is little scenery to be, so the net must be surer of it.
        shaped = scenery < (0.85 if plain else 0.5)
        sure = shaped and score >= _CLEAR_SCORE
        clear = sure and plain
        # The centroid of a patch of scenery wanders about its crop, so crossing means more.
        crossing = lately > (
            3 + 2 * look.radius if plain and shaped else (0.3 if sure else 0.7) * crop.side
        )
        if crossing or (clear and self._has_moved) or (sure and drone > _SURELY_A_DRONE):
            self._alive_at = seconds
        standing = seconds - self._born > _FADE_AFTER and drone < _MAY_BE_A_DRONE * (
            1 - scenery / 2
        )
        self.is_clutter = seconds - self._alive_at > _GRACE and (standing or not clear)
