"""The backdrop all round, for a camera that turns and zooms."""

import cv2
import numpy as np
from numpy.random import Generator

from uav_perception.datatypes import Band, Floats, Pixels
from uav_perception.fusion.geometry import spherical, wrapped
from uav_perception.imaging.optics import rays_through
from uav_perception.simulation.backdrop import backdrop

_SCALE = 32  # pixels a degree
_WIDE, _ABOVE, _BELOW = 45, 36, 12  # degrees; it is mirrored beyond them
_GRID = 16  # pixels between the rays that are worked out exactly


class Panorama:
    """Zooming shows no finer detail in it, as with clouds."""

    def __init__(self, rng: Generator) -> None:
        scenery = backdrop(rng, _WIDE * _SCALE, (_ABOVE + _BELOW) * _SCALE, _ABOVE * _SCALE)
        # OpenCV resamples four channels far faster than three.
        self._scenery = scenery | {"rgb": cv2.cvtColor(scenery["rgb"], cv2.COLOR_BGR2BGRA)}

    def view(self, band: Band, axes: Floats, size: tuple[int, int], focal: float) -> Pixels:
        lines = (np.arange(-_GRID / 2, side + _GRID, _GRID) for side in size)
        pixels = np.stack(np.meshgrid(*lines), axis=-1)
        angles = spherical(rays_through(pixels, np.array(size), focal) @ axes.T)
        middle = spherical(axes[:, 0])[0]
        azimuths = np.degrees(middle + wrapped(angles[..., 0] - middle))
        elevations = np.maximum(np.degrees(angles[..., 1]), 0.5 - _BELOW)
        coarse = (
            -azimuths + azimuths.mean() // (2 * _WIDE) * 2 * _WIDE + _WIDE,
            _ABOVE - elevations,
        )
        x, y = (
            cv2.resize((_SCALE * own).astype(np.float32), None, fx=_GRID, fy=_GRID)[
                _GRID : _GRID + size[1], _GRID : _GRID + size[0]
            ]
            for own in coarse
        )
        seen = cv2.remap(self._scenery[band], x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
        return cv2.cvtColor(seen, cv2.COLOR_BGRA2BGR) if band == "rgb" else seen
