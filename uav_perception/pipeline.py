"""A site in, wired stages out. The nodes and the command line both build their stages here."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from uav_perception.airspace.alerter import Alerter
from uav_perception.airspace.zones import Airspace
from uav_perception.clocks import JUMP
from uav_perception.datatypes import (
    SECOND,
    AcousticReport,
    Alert,
    Detections,
    Frame,
    FusedTracks,
    Mode,
    Pair,
    RadarReport,
    SiteStatus,
    Tracks,
)
from uav_perception.detection.detector import Detector
from uav_perception.fusion.fuser import Fuser
from uav_perception.fusion.intake import Intake
from uav_perception.fusion.sensors.acoustic import AcousticSensor
from uav_perception.fusion.sensors.camera import CameraSensor
from uav_perception.fusion.sensors.radar import RadarSensor
from uav_perception.imaging.pairing import Pairer
from uav_perception.inference.selection import open_cpu, open_finder
from uav_perception.naming.namer import Namer
from uav_perception.resources import DEFAULT_MODEL
from uav_perception.sitefile.schema import Rig, Site
from uav_perception.tracking.tracker import Tracker

Input = Frame | RadarReport | AcousticReport
Result = Detections | Tracks | FusedTracks | Alert | SiteStatus

FUSION_PERIOD = SECOND // 10


def _model(site: Site) -> Path:
    return site.inference.model or DEFAULT_MODEL


def build_detector(site: Site, rig: Rig) -> Detector:
    return Detector(rig, open_finder(_model(site), site.inference.backend, site.inference.threads))


class NamedTracker:
    """The tracker, then the namer."""

    def __init__(self, site: Site, *, first_id: int = 1) -> None:
        own = _model(site).with_name("namer.onnx")
        path = own if own.exists() else DEFAULT_MODEL.with_name("namer.onnx")
        self.tracker = Tracker(first_id=first_id)
        self.namer = Namer(open_cpu(path, "namer", site.inference.backend, threads=1))

    def step(self, detections: Detections) -> Tracks:
        return self.namer.step(self.tracker.step(detections), detections)


class Fusion:
    """The intake, the fuser and the alerter, stepped ten times a second."""

    def __init__(self, site: Site, *, exercise: bool, first_id: int = 1) -> None:
        mode: Mode = "exercise" if exercise else "unconfigured" if site.example else "live"
        self.intake = Intake(
            [
                *map(CameraSensor, site.rigs),
                *map(RadarSensor, site.radars),
                *map(AcousticSensor, site.microphones),
            ]
        )
        self._fuser = Fuser(first_id=first_id, own_ids=len(site.sensors) == 1)
        self._alerter = Alerter(Airspace(site.zones), site.alerts, mode, first_id)
        self._stepped: int | None = None
        self._status: SiteStatus | None = None

    def advance(self, now: int) -> list[Result]:
        """The picture and alerts if a step is due; the status each second and when it changes."""
        results: list[Result] = []
        if self._stepped is not None:
            if now < self._stepped - JUMP:
                results += self._alerter.close(self._stepped)
                self._fuser.reset()
                self.intake.reset()
            elif now // FUSION_PERIOD <= self._stepped // FUSION_PERIOD:
                return []
        self._stepped = now
        picture = self._fuser.step(now, self.intake.take())
        results += [picture, *self._alerter.step(picture, self.intake.silences(now))]
        status, last = self._alerter.status(now), self._status
        if not last or (last.state, last.stamp // SECOND) != (status.state, now // SECOND):
            self._status = status
            results.append(status)
        return results

    def close(self) -> list[Result]:
        return [] if self._stepped is None else [*self._alerter.close(self._stepped)]


class Pipeline:
    """Every stage of a site in one process, for recorded input. It drops nothing."""

    def __init__(self, site: Site) -> None:
        self.pairers = {rig.name: Pairer(rig.cameras) for rig in site.rigs}
        self.detectors = {rig.name: build_detector(site, rig) for rig in site.rigs}
        self.trackers = {rig.name: NamedTracker(site) for rig in site.rigs}
        self.fusion = Fusion(site, exercise=True)

    def run(self, inputs: Iterable[tuple[int, Input]]) -> Iterator[Result]:
        """Results for inputs that are given with their times of arrival, in that order."""
        now = None
        for arrived, item in inputs:
            if arrived != now:
                now = arrived
                for rig, pairer in self.pairers.items():
                    yield from self._follow(rig, pairer.advance(now), now)
                yield from self.fusion.advance(now)
            if isinstance(item, Frame):
                yield from self._follow(
                    item.rig, self.pairers[item.rig].add(item, arrived), arrived
                )
            else:
                self.fusion.intake.add(item, arrived)
        if now is not None:
            for rig, pairer in self.pairers.items():
                yield from self._follow(rig, pairer.flush(), now)
            yield from self.fusion.close()

    def dropped(self) -> list[str]:
        """For each sensor that had unusable input: how much, and the last cause."""
        tallies = [self.fusion.intake.faults, *(stage.faults for stage in self.detectors.values())]
        return [
            f"dropped {count} from {source} ({faults.causes[source]})"
            for faults in tallies
            for source, count in faults.counts.items()
        ]

    def _follow(self, rig: str, pairs: list[Pair], now: int) -> Iterator[Result]:
        for pair in pairs:
            if detections := self.detectors[rig].step(pair):
                tracks = self.trackers[rig].step(detections)
                self.fusion.intake.add(tracks, now)
                yield detections
                yield tracks
