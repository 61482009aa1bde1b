"""A mount's round of presets."""

import math

import numpy as np

from uav_perception.fusion.geometry import yaw_of
from uav_perception.pointing.goal import Goal
from uav_perception.sitefile.mounts import Preset
from uav_perception.sitefile.sensors import Rig

_LONGEST_SLEW = 15.0


class Patrol:
    """Without presets, the mount goes back to the rig's own heading and tilt."""

    def __init__(self, rig: Rig) -> None:
        assert rig.mount
        self._presets = rig.mount.patrol or (Preset(heading=rig.heading or 0, elevation=rig.tilt),)
        self._place = 0
        self._until: float | None = None

    def interrupt(self) -> None:
        self._until = None

    def goal(self, now: float, *, still: bool) -> Goal:
        if self._until is not None and now >= self._until:
            self._place, self._until = (self._place + 1) % len(self._presets), None
        preset = self._presets[self._place]
        if self._until is None:
            self._until = now + _LONGEST_SLEW + preset.dwell
        elif still:
            self._until = min(self._until, now + preset.dwell)
        angles = np.array([yaw_of(preset.heading), math.radians(preset.elevation)])
        return Goal(now, angles, preset.zoom)
