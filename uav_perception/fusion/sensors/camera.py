"""A rig's tracks as lines of sight."""

import math

import numpy as np

from uav_perception.datatypes import Floats, Track, Tracks, TrackState, View
from uav_perception.errors import BrokenMessageError
from uav_perception.fusion.geometry import camera_axes, focal_length, spherical
from uav_perception.fusion.observation import Observation
from uav_perception.imaging.boxes import centres
from uav_perception.sitefile.schema import Rig


class CameraSensor:
    """A level pinhole camera. Without a position and heading it gives classes and no angles."""

    period = 0.2

    def __init__(self, rig: Rig) -> None:
        self.name, self.reach = rig.name, rig.reach
        self.origin: Floats = np.array(rig.position or (np.nan,) * 3)
        self.parts = tuple(f"{rig.name}/{band}" for band in rig.cameras)
        self._rig = rig
        self._axes = camera_axes(rig.heading or 0, rig.tilt)

    def heard(self, report: Tracks) -> tuple[str, ...]:
        return tuple(f"{self.name}/{band}" for band in report.view.bands)

    def observe(self, report: Tracks) -> list[Observation]:
        if report.view.camera not in self._rig.cameras or not report.view.width:
            raise BrokenMessageError("tracks from an unknown camera: give every node one site file")
        confirmed = [track for track in report.tracks if track.state != TrackState.TENTATIVE]
        return [self._sighting(track, report.view) for track in confirmed]

    def _sighting(self, track: Track, view: View) -> Observation:
        if not (np.isfinite(track.box).all() and track.class_probabilities.sum() > 0):
            raise BrokenMessageError("a track without a box or classes: check what publishes it")
        values, errors = np.full((2, 4), np.nan)
        if fov := self._rig.cameras[view.camera].fov:
            focal = focal_length(view.width, fov)
            x, y = centres(track.box)
            ray = self._axes @ (focal, view.width / 2 - x, view.height / 2 - y)
            values[:2] = spherical(ray)[:2]
            blur = np.sqrt(track.covariance.diagonal()[:2]) / focal
            errors[:2] = np.hypot(math.radians(self._rig.aim_error), blur)
        fresh = track.state == TrackState.CONFIRMED
        return Observation(values, errors, track.class_probabilities, track.id, fresh)
