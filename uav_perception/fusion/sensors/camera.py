"""A rig's tracks as lines of sight."""

import math

import numpy as np

from uav_perception.datatypes import Floats, Track, Tracks, TrackState, View
from uav_perception.errors import BrokenMessageError
from uav_perception.fusion.geometry import spherical, yaw_of
from uav_perception.fusion.observation import Observation
from uav_perception.imaging.boxes import centres
from uav_perception.imaging.optics import camera_axes, focal_length, rays_through
from uav_perception.sitefile.sensors import Rig

_REAL = (TrackState.CONFIRMED, TrackState.COASTING)


class CameraSensor:
    """A level pinhole camera. Without its position and aim it gives classes and no angles."""

    period = 0.2

    def __init__(self, rig: Rig) -> None:
        self.name, self.reach = rig.name, rig.reach
        self.origin: Floats = np.array(rig.position or (np.nan,) * 3)
        self.parts = tuple(f"{rig.name}/{band}" for band in rig.cameras)
        self.parts += (f"{rig.name}/mount",) if rig.mount else ()
        self._rig = rig

    def heard(self, report: Tracks) -> tuple[str, ...]:
        posed = ("mount",) if np.isfinite(report.view.pose).all() else ()
        return tuple(f"{self.name}/{part}" for part in (*report.view.bands, *posed))

    def observe(self, report: Tracks) -> list[Observation]:
        if report.view.camera not in self._rig.cameras or not report.view.width:
            raise BrokenMessageError("tracks from an unknown camera: give every node one site file")
        confirmed = [track for track in report.tracks if track.state in _REAL]
        return [self._sighting(track, report.view) for track in confirmed]

    def _sighting(self, track: Track, view: View) -> Observation:
        if not (np.isfinite(track.box).all() and track.class_probabilities.sum() > 0):
            raise BrokenMessageError("a track without a box or classes: check what publishes it")
        values, errors = np.full((2, 4), np.nan)
        rig = self._rig
        if rig.heading is not None and (fov := rig.cameras[view.camera].fov):
            pan, tilt, zoom = view.pose if rig.mount else (0, 0, 1)
            focal = zoom * focal_length(view.width, fov)
            axes = camera_axes(yaw_of(rig.heading) + pan, math.radians(rig.tilt) + tilt)
            ray = rays_through(centres(track.box), np.array([view.width, view.height]), focal)
            values[:2] = spherical(axes @ ray)[:2]
            blur = np.sqrt(track.covariance.diagonal()[:2]) / focal
            errors[:2] = np.hypot(math.radians(self._rig.aim_error), blur)
        fresh = track.state == TrackState.CONFIRMED
        return Observation(values, errors, track.class_probabilities, track.id, fresh)
