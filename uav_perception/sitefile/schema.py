"""What a site file may say. `config/airport.yaml` explains each key."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

import shapely
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from uav_perception.datatypes import BANDS, Band

Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*$", max_length=64)]
Topic = Annotated[str, Field(pattern=r"^/?[A-Za-z_][A-Za-z0-9_]*(/[A-Za-z_][A-Za-z0-9_]*)*$")]
Positive = Annotated[float, Field(gt=0)]
Probability = Annotated[float, Field(gt=0, lt=1)]
Heading = Annotated[float, Field(ge=-360, le=360)]
Position = tuple[float, float, float]
Affine = tuple[float, float, float, float, float, float]
BackendName = Literal["auto", "cuda", "openvino", "onnxruntime"]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )


class Subscriber(Section):
    topic: Topic

    @field_validator("topic")
    @classmethod
    def _absolute(cls, topic: str) -> str:
        return "/" + topic.removeprefix("/")


class Camera(Subscriber):
    fov: Annotated[float, Field(gt=0, lt=180)] | None = None
    masks: tuple[tuple[float, float, Positive, Positive], ...] = ()


class Mount(Subscriber):
    pan: str = "pan"
    tilt: str = "tilt"
    zoom: str = "zoom"


class Rig(Section):
    name: Name
    rgb: Camera | None = None
    ir: Camera | None = None
    ir_to_rgb: Affine | None = None
    mount: Mount | None = None
    position: Position | None = None
    heading: Heading | None = None
    tilt: Annotated[float, Field(ge=-90, le=90)] = 0.0
    aim_error: Positive = 0.5
    reach: Positive = 1000.0

    @property
    def cameras(self) -> dict[Band, Camera]:
        return {band: getattr(self, band) for band in BANDS if getattr(self, band)}

    @field_validator("ir_to_rgb")
    @classmethod
    def _invertible(cls, affine: Affine | None) -> Affine | None:
        if affine and abs(affine[0] * affine[4] - affine[1] * affine[3]) < 1e-6:
            raise ValueError("this map flattens the picture; its order is sx, 0, tx, 0, sy, ty")
        return affine

    @model_validator(mode="after")
    def _complete(self) -> "Rig":
        if not self.cameras:
            raise ValueError("a rig needs `rgb`, `ir` or both")
        if (self.position is None) != (self.heading is None):
            raise ValueError("give both `position` and `heading`, or neither")
        if (self.position or self.mount) and not all(c.fov for c in self.cameras.values()):
            raise ValueError("with a `position` or a `mount`, give each camera's `fov` too")
        return self


class Radar(Subscriber):
    name: Name
    position: Position
    heading: Heading
    period: Annotated[float, Field(gt=0, le=10)] = 1.0
    range_error: Positive = 5.0
    azimuth_error: Positive = 1.0
    elevation_error: Positive = 2.0
    range_rate_error: Positive = 1.0


class Microphone(Subscriber):
    name: Name
    position: Position
    heading: Heading
    period: Annotated[float, Field(gt=0, le=10)] = 0.5
    azimuth_error: Positive = 6.0
    reach: Positive = 200.0


class Zone(Section):
    name: Annotated[str, Field(min_length=1, max_length=64)]
    polygon: Annotated[tuple[tuple[float, float], ...], Field(min_length=3, max_length=10_000)]
    floor: float = 0.0
    ceiling: float = 500.0

    @model_validator(mode="after")
    def _has_volume(self) -> "Zone":
        if self.ceiling <= self.floor:
            raise ValueError("`ceiling` must be above `floor`")
        if not shapely.Polygon(self.polygon).is_valid:
            raise ValueError("the polygon crosses itself or has no area; list its corners in order")
        return self


class Inference(Section):
    model: Path | None = None
    backend: BackendName = "auto"
    threads: Annotated[int, Field(ge=1, le=256)] | None = None


class AlertRules(Section):
    alarm_probability: Probability = 0.8
    caution_probability: Probability = 0.15
    caution_after: Annotated[float, Field(ge=0)] = 2.0

    @model_validator(mode="after")
    def _ordered(self) -> "AlertRules":
        if self.caution_probability > self.alarm_probability:
            raise ValueError("`caution_probability` must not exceed `alarm_probability`")
        return self


class Site(Section):
    version: Literal[1] = 1
    example: bool = False
    rigs: tuple[Rig, ...] = ()
    radars: tuple[Radar, ...] = ()
    microphones: tuple[Microphone, ...] = ()
    zones: tuple[Zone, ...] = ()
    inference: Inference = Inference()
    alerts: AlertRules = AlertRules()

    @property
    def sensors(self) -> tuple[Rig | Radar | Microphone, ...]:
        return (*self.rigs, *self.radars, *self.microphones)

    def rig(self, name: str) -> Rig:
        return {rig.name: rig for rig in self.rigs}[name]

    @model_validator(mode="after")
    def _distinct(self) -> "Site":
        if not self.sensors:
            raise ValueError(
                "the site has no sensor; add one under `rigs`, `radars` or `microphones`"
            )
        cameras = [camera for rig in self.rigs for camera in rig.cameras.values()]
        mounts = [rig.mount for rig in self.rigs if rig.mount]
        for kind, values in {
            "sensor name": [sensor.name for sensor in self.sensors],
            "zone name": [zone.name for zone in self.zones],
            "topic": [
                source.topic for source in (*cameras, *mounts, *self.radars, *self.microphones)
            ],
        }.items():
            for value, count in Counter(values).items():
                if count > 1:
                    raise ValueError(f"the {kind} {value!r} is used twice; change one")
        return self
