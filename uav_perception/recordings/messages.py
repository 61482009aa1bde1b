"""Sensor messages to the stages' inputs and back, with or without ROS.

rclpy and rosbags messages have the same fields, so one reader serves both.
"""

from dataclasses import astuple, dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

import cv2
import numpy as np

from uav_perception.datatypes import (
    SECOND,
    AcousticReport,
    Band,
    Frame,
    Input,
    MountPose,
    RadarPlot,
    RadarReport,
)
from uav_perception.resources import MESSAGE_DEFINITIONS
from uav_perception.sitefile.schema import Site

if TYPE_CHECKING:
    from rosbags.typesys.store import Typestore

IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
RADAR = "uav_perception/msg/RadarReport"
ACOUSTIC = "uav_perception/msg/AcousticReport"
JOINTS = "sensor_msgs/msg/JointState"
TEXT = "std_msgs/msg/String"
_JPEG_QUALITY = 95


@dataclass(frozen=True)
class Feed:
    """One topic of a site, and the sensor behind it."""

    sensor: str
    kind: Band | Literal["mount", "radar", "acoustic"]
    topic: str
    period: float = 0.0
    joints: tuple[str, ...] = ()

    @property
    def types(self) -> tuple[str, ...]:
        return {"mount": (JOINTS,), "radar": (RADAR,), "acoustic": (ACOUSTIC,)}.get(
            self.kind, (IMAGE, COMPRESSED_IMAGE)
        )

    @property
    def topics(self) -> tuple[str, ...]:
        """A camera is also looked for where `image_transport` puts its compressed pictures."""
        return (self.topic, f"{self.topic}/compressed")[: len(self.types)]

    def read(self, message: Any) -> Input:
        stamp = stamp_of(message.header)
        if self.kind == "mount":
            given = dict(zip(message.name, message.position, strict=False))
            pose = list(map(given.get, self.joints, (np.nan, np.nan, 1.0)))
            return MountPose(self.sensor, stamp, np.array(pose))
        if self.kind == "radar":
            plots = (
                RadarPlot(p.range, p.azimuth, p.elevation, p.range_rate) for p in message.plots
            )
            return RadarReport(stamp, self.sensor, tuple(plots))
        if self.kind == "acoustic":
            heard = (message.drone, message.helicopter, message.azimuth)
            return AcousticReport(stamp, self.sensor, *heard)
        return Frame(self.sensor, self.kind, stamp, message)


def feeds_of(site: Site) -> list[Feed]:
    return [
        *(
            Feed(r.name, band, camera.topic)
            for r in site.rigs
            for band, camera in r.cameras.items()
        ),
        *(
            Feed(r.name, "mount", m.topic, joints=(m.pan, m.tilt, m.zoom))
            for r in site.rigs
            if (m := r.mount)
        ),
        *(Feed(radar.name, "radar", radar.topic, radar.period) for radar in site.radars),
        *(Feed(m.name, "acoustic", m.topic, m.period) for m in site.microphones),
    ]


def feed_for(feeds: list[Feed], item: Input) -> Feed:
    if isinstance(item, Frame):
        return next(feed for feed in feeds if (feed.sensor, feed.kind) == (item.rig, item.band))
    if isinstance(item, MountPose):
        return next(feed for feed in feeds if (feed.sensor, feed.kind) == (item.rig, "mount"))
    return next(feed for feed in feeds if feed.sensor == item.sensor)


def stamp_of(header: Any) -> int:
    return int(header.stamp.sec * SECOND + header.stamp.nanosec)


@cache
def typestore() -> "Typestore":
    """The standard messages and our sensor reports."""
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore  # noqa: PLC0415 - slow

    store = get_typestore(Stores.ROS2_JAZZY)
    for name in ("RadarPlot", "RadarReport", "AcousticReport"):
        text = (MESSAGE_DEFINITIONS / f"{name}.msg").read_text(encoding="utf-8")
        store.register(get_types_from_msg(text, f"uav_perception/msg/{name}"))
    return store


def serialise(message: Any) -> bytes:
    """CDR bytes of a rosbags message, also of one from a ROS 1 bag."""
    return bytes(typestore().serialize_cdr(message, message.__msgtype__))


def to_message(item: Input, feed: Feed, *, compress: bool) -> Any:
    """The rosbags message for an input whose picture, if any, is 8-bit grey or BGR."""
    types: dict[str, Any] = typestore().types
    time = types["builtin_interfaces/msg/Time"](*divmod(item.stamp, SECOND))
    frame = f"{item.rig}_{item.band}" if isinstance(item, Frame) else feed.sensor
    header = types["std_msgs/msg/Header"](time, frame)
    if isinstance(item, MountPose):
        return types[JOINTS](header, list(feed.joints), item.pose, np.zeros(0), np.zeros(0))
    if isinstance(item, RadarReport):
        plots = [types["uav_perception/msg/RadarPlot"](*astuple(plot)) for plot in item.plots]
        return types[RADAR](header, plots)
    if isinstance(item, AcousticReport):
        return types[ACOUSTIC](header, item.drone, item.helicopter, item.azimuth)
    pixels = np.ascontiguousarray(item.picture)
    encoding = "mono8" if pixels.ndim == 2 else "bgr8"
    if compress:
        data = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1]
        return types[COMPRESSED_IMAGE](
            header, f"{encoding}; jpeg compressed {encoding}", data.ravel()
        )
    return types[IMAGE](header, *pixels.shape[:2], encoding, 0, pixels.strides[0], pixels.ravel())
