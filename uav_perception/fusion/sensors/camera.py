"""A rig's tracks, or targets that were found in its picture by other means, as lines of sight."""

import math

import numpy as np
import shapely
from pydantic import ValidationError

from uav_perception.datatypes import (
    NO_EVIDENCE,
    NO_POSE,
    Floats,
    LensReport,
    Spots,
    Tracks,
    TrackState,
    View,
)
from uav_perception.errors import BrokenMessageError
from uav_perception.fusion.geometry import sector, spherical, yaw_of
from uav_perception.fusion.leads import Leads
from uav_perception.fusion.observation import Scan, Sensor
from uav_perception.imaging.boxes import centres
from uav_perception.imaging.health import KNOCKED
from uav_perception.imaging.lenses import fov_of, lens_of, rays_of
from uav_perception.imaging.optics import camera_axes
from uav_perception.sitefile.sensors import Lens, Rig

_REAL = (TrackState.CONFIRMED, TrackState.COASTING)
_NONE = np.zeros((0, 2))
_PATIENCE = 1.0
_PIXEL_ERROR = 1.0
_FASTEST_TURN = 1.0  # rad/s, of a line of sight


class CameraSensor(Sensor):
    """Without its position, aim and lens it gives classes and pixels, and no angles."""

    evidence = "camera"
    period = 0.2

    def __init__(self, rig: Rig) -> None:
        self.name, self.reach, self.clock = rig.name, rig.reach, rig.clock
        self.origin = np.array(rig.position or (np.nan,) * 3)
        self.biases = np.full(2, math.radians(rig.aim_error))
        self._rig, self._cameras, self._leads = rig, rig.cameras, Leads(_PATIENCE)
        self._view: View | None = None
        self._survey()

    @property
    def parts(self) -> tuple[str, ...]:
        unknown = [band for band, own in self._rig.cameras.items() if not (own.fov or own.lens)]
        names = [*self._cameras, *["mount"] * bool(self._rig.mount)]
        names += [f"{band}_info" for band in unknown if self._rig.position]
        return tuple(f"{self.name}/{name}" for name in names)

    def condition(self, report: Tracks | Spots | LensReport) -> dict[str, str]:
        if isinstance(report, LensReport):
            return {}
        if isinstance(report, Spots):
            return dict.fromkeys(self.parts, "")
        view = report.view
        own = dict.fromkeys(view.bands, "") | dict(zip(view.bands, view.faults, strict=False))
        others = [f"{band}_info" for band, camera in self._cameras.items() if camera.lens]
        others += ["mount"] * (not math.isnan(view.pose[0]))
        return {f"{self.name}/{k}": v for k, v in (*own.items(), *((o, "") for o in others))}

    def in_view(self, floor: float, ceiling: float) -> shapely.Geometry | None:
        """The ground over which a mounted rig now sees some of these heights."""
        rig, view = self._rig, self._view
        if not rig.mount or rig.heading is None:
            return self.ground
        if view is None or math.isnan(view.pose.sum()):
            return shapely.Polygon()
        tangent = max(
            math.tan(math.radians(fov_of(camera) or 0) / 2) / rig.zoom_of(band, view.pose[2])
            for band, camera in self._cameras.items()
        )
        elevation = math.radians(rig.tilt) + view.pose[1]
        half = math.atan(tangent * view.height / view.width)
        lowest, highest = (math.tan(np.clip(elevation + own, -1.5, 1.5)) for own in (-half, half))
        reach = rig.reach
        if lowest > 0:
            reach = min(reach, (ceiling - self.origin[2]) / lowest)
        if highest < 0:
            reach = min(reach, (floor - self.origin[2]) / highest)
        if reach <= 0 or floor > self.origin[2] + max(highest, 0) * reach:
            return shapely.Polygon()
        fov = 2 * math.degrees(math.atan2(tangent, math.cos(elevation)))
        return sector(self.origin, rig.heading - math.degrees(view.pose[0]), fov, reach)

    def reset(self) -> None:
        self._leads.reset()

    def observe(self, report: Tracks | Spots | LensReport, time: float) -> Scan | None:
        if isinstance(report, LensReport):
            self._take_lens(report)
            return None
        if isinstance(report, Spots):
            return self._spots(report, time)
        view, tracks = report.view, [track for track in report.tracks if track.state in _REAL]
        if view.camera not in self._cameras or not view.width * view.height:
            raise BrokenMessageError("tracks from an unknown camera: give every node one site file")
        self._view = view
        if not tracks:
            return Scan(time, self, _NONE, _NONE, np.zeros(0, np.int64))
        table = np.array(
            [
                (
                    *t.box.tolist(),
                    *t.class_probabilities.tolist(),
                    *t.covariance.diagonal().tolist()[:2],
                )
                for t in tracks
            ]
        )
        boxes, words, blur = table[:, :4], table[:, 4:8], table[:, 8:]
        ids = [track.id % 2**63 for track in tracks]
        if not (math.isfinite(table.sum()) and table[:, 4:].min() >= 0):
            raise BrokenMessageError("a track without a box or classes: check what publishes it")
        if len(set(ids)) < len(ids):
            raise BrokenMessageError("two tracks with one identity: check what publishes them")
        lens = lens_of(self._cameras[view.camera], (view.width, view.height))
        # A camera that has been knocked no longer looks where the site file says.
        pose = view.pose if self._rig.mount else NO_POSE if KNOCKED in view.faults else (0, 0, 1)
        pixels, leads = centres(boxes), np.array(ids, np.int64)
        zoom = self._rig.zoom_of(view.camera, pose[2])
        angles, pixel = lines_of_sight(self._rig, lens, pixels - 0.5, pose[0], pose[1], zoom)
        places = self._leads.follow(time, leads, angles)
        return Scan(
            time,
            self,
            angles,
            pixel * np.sqrt(blur + _PIXEL_ERROR**2 / 4),
            leads,
            np.array([track.state == TrackState.CONFIRMED for track in tracks], bool),
            np.where(words.max(axis=1, keepdims=True) > NO_EVIDENCE[0] + 1e-6, words, np.nan),
            np.concatenate([self._leads.rates[places], pixels], axis=1),
        )

    def _spots(self, report: Spots, time: float) -> Scan:
        lens, leads = next(iter(self._cameras.values())).lens, self._leads
        angles, pixel = lines_of_sight(self._rig, lens, report.pixels, 0, 0, 1)
        ids = leads.link(time, angles, slack=10 * pixel, speed=_FASTEST_TURN)
        places = leads.follow(time, ids, angles)
        pixels = np.full((len(leads.ids), 2), np.nan)
        pixels[places] = report.pixels + 0.5
        errors, sights = (
            np.full_like(pixels, pixel * _PIXEL_ERROR),
            np.hstack([leads.rates, pixels]),
        )
        return Scan(
            time,
            self,
            leads.angles.copy(),
            errors,
            leads.ids,
            ~np.isnan(pixels[:, 0]),
            None,
            sights,
        )

    def _take_lens(self, report: LensReport) -> None:
        """A `lens` in the site file has been fitted to a flight, so it outranks the driver's."""
        try:
            lens = Lens.model_validate(report.lens)
        except ValidationError:
            raise BrokenMessageError(
                "its CameraInfo holds no usable calibration: calibrate the camera, or drop `info`"
            ) from None
        camera = self._rig.cameras[report.band]
        if not camera.lens and lens != self._cameras[report.band].lens:
            self._cameras[report.band] = camera.model_copy(update={"lens": lens})
            self._survey()

    def _survey(self) -> None:
        rig, fov = self._rig, max(fov_of(camera) or 0 for camera in self._cameras.values())
        self.clutter = (rig.clutter + 0.5) / (0.75 * math.radians(fov or 60) ** 2)
        if rig.heading is not None:
            self.ground = sector(
                self.origin, rig.heading, 360 if rig.mount else fov or 360, rig.reach
            )


def lines_of_sight(
    rig: Rig, lens: Lens | None, pixels: Floats, pan: float, tilt: float, zoom: float
) -> tuple[Floats, float]:
    """Azimuth and elevation of each pixel, and the angle that one pixel spans."""
    if rig.heading is None or lens is None or math.isnan(pan + tilt + zoom) or not len(pixels):
        return np.full_like(pixels, np.nan), 1.0
    turned = (yaw_of(rig.heading) + pan, math.radians(rig.tilt) + tilt, math.radians(rig.roll))
    rays = rays_of(lens, pixels) * (zoom, 1, 1)
    return spherical(rays @ camera_axes(*turned).T)[:, :2], 1 / (zoom * lens.focal[0])
