"""The topics that a site's sensors publish on."""

from dataclasses import dataclass
from typing import Literal

from uav_perception.datatypes import BANDS, Band, Frame, Input, LensReport, MountPose
from uav_perception.sitefile.schema import Site
from uav_perception.sitefile.sensors import Rig

IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
TEXT = "std_msgs/msg/String"

Kind = Band | Literal["mount", "lens", "radar", "acoustic", "rf", "adsb"]
TYPES: dict[Kind, tuple[str, ...]] = {
    "rgb": (IMAGE, COMPRESSED_IMAGE),
    "ir": (IMAGE, COMPRESSED_IMAGE),
    "mount": ("sensor_msgs/msg/JointState",),
    "lens": ("sensor_msgs/msg/CameraInfo",),
    "radar": (
        "uav_perception/msg/RadarReport",
        "sensor_msgs/msg/PointCloud2",
        "radar_msgs/msg/RadarScan",
    ),
    "acoustic": ("uav_perception/msg/AcousticReport",),
    "rf": ("uav_perception/msg/RfReport",),
    "adsb": ("uav_perception/msg/AdsbReport",),
}


@dataclass(frozen=True)
class Feed:
    """One topic of a site, and the sensor behind it. `band` says whose lens it is."""

    sensor: str
    kind: Kind
    topic: str
    period: float = 0.0
    joints: tuple[str, ...] = ()
    band: Band = "rgb"

    @property
    def types(self) -> tuple[str, ...]:
        return TYPES[self.kind]

    @property
    def topics(self) -> tuple[str, ...]:
        """A camera is also looked for where `image_transport` puts its compressed pictures."""
        return (self.topic, f"{self.topic}/compressed") if self.kind in BANDS else (self.topic,)

    @property
    def for_detector(self) -> bool:
        """Pictures and poses go to their rig's detector, and all else to fusion."""
        return self.kind in {*BANDS, "mount"}


def mount_feed(rig: Rig) -> Feed:
    assert rig.mount
    joints = (rig.mount.pan, rig.mount.tilt, rig.mount.zoom)
    return Feed(rig.name, "mount", rig.mount.topic, joints=joints)


def feeds_of(site: Site) -> list[Feed]:
    cameras = [(rig.name, *own) for rig in site.rigs for own in rig.cameras.items()]
    return [
        *(Feed(name, band, camera.topic) for name, band, camera in cameras),
        *(Feed(name, "lens", c.info, band=band) for name, band, c in cameras if c.info),
        *(mount_feed(rig) for rig in site.rigs if rig.mount),
        *(Feed(own.name, "radar", own.topic, own.period) for own in site.radars),
        *(Feed(own.name, "acoustic", own.topic, own.period) for own in site.microphones),
        *(Feed(own.name, "rf", own.topic, own.period) for own in site.rf),
        *(Feed(own.name, "adsb", own.topic, own.period) for own in site.adsb),
    ]


def feed_for(feeds: list[Feed], item: Input) -> Feed:
    if isinstance(item, Frame | MountPose):
        wanted = (item.rig, item.band if isinstance(item, Frame) else "mount")
        return next(feed for feed in feeds if (feed.sensor, feed.kind) == wanted)
    if isinstance(item, LensReport):
        return next(
            f for f in feeds if (f.sensor, f.kind, f.band) == (item.sensor, "lens", item.band)
        )
    return next(feed for feed in feeds if feed.sensor == item.sensor)
