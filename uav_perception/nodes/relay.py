"""Both ends of the link from a rig on another computer to fusion."""

import array
import logging
import math
import threading
import time
from collections import Counter
from functools import partial
from typing import Any

from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import serialize_message
from std_msgs.msg import UInt8MultiArray

from uav_perception.datatypes import SECOND, Preview, Tracks
from uav_perception.errors import BrokenMessageError
from uav_perception.nodes.base import Health, SiteNode
from uav_perception.nodes.conversion import message_type, to_message
from uav_perception.nodes.topics import at_centre, rig_topic, uplink_topic
from uav_perception.outputs.uplink import MOST_TRACKS, Uplink, unpack
from uav_perception.sitefile.sensors import Rig

# Nothing is sent twice or kept for later, so a cut link neither blocks a rig nor floods on return.
_FLEETING = QoSProfile(depth=5, reliability=ReliabilityPolicy.BEST_EFFORT)
_KINDS = {"tracks": Tracks, "preview": Preview}
_SILENT_AFTER = 1.5
_LOG_AFTER = 10.0
_LONGEST_DELAY = 0.2
_log = logging.getLogger(__name__)


class RigEnd:
    """A part of the tracker node, which saves the rig's computer a process."""

    def __init__(self, node: SiteNode, rig: Rig) -> None:
        self._uplink = Uplink(rig, lambda data: serialize_message(to_message(data)))
        self._outlets = {
            name: node.create_publisher(
                UInt8MultiArray, uplink_topic(node.options, rig, name), _FLEETING
            )
            for name in _KINDS
        }
        node.listen(Preview, rig_topic(rig, "preview"), self._send_preview)

    def send_tracks(self, tracks: Tracks) -> None:
        self._send("tracks", self._uplink.pack_tracks(tracks, time.monotonic()))

    def health(self) -> Health:
        health = Health(details={"previews_skipped": self._uplink.skipped_previews})
        if not self._outlets["tracks"].get_subscription_count():
            health.problems.append("the fusion computer is not found: check it and the network")
        if self._uplink.left_out_tracks:
            health.problems.append(f"only the {MOST_TRACKS} likeliest drones are sent to fusion")
        return health

    def _send_preview(self, preview: Preview) -> None:
        self._send("preview", self._uplink.pack_preview(preview, time.monotonic()))

    def _send(self, name: str, packet: bytes | None) -> None:
        if packet:
            self._outlets[name].publish(UInt8MultiArray(data=array.array("B", packet)))


class RelayNode(SiteNode):
    """The only reader across the network, since DDS would send each reader a copy of its own."""

    def __init__(self, name: str, stop: threading.Event) -> None:
        super().__init__(name, stop)
        self._rigs = [rig for rig in self.site.rigs if self.options.remote(rig)]
        self._counted = time.monotonic()
        self._heard = {rig.name: self._counted for rig in self._rigs}
        self._bytes: Counter[str] = Counter()
        self._delays: dict[str, float] = {}
        self._faults: dict[str, str] = {}
        self._logged: set[str] = set()
        for rig in self._rigs:
            for own, kind in _KINDS.items():
                topic = at_centre(self.options, rig, own)
                relay = partial(
                    self._relay, rig.name, self.create_publisher(message_type(kind), topic, 30)
                )
                self.create_subscription(
                    UInt8MultiArray, uplink_topic(self.options, rig, own), relay, _FLEETING
                )

    def health(self) -> Health:
        now = time.monotonic()
        health = Health(problems=[f"{name}: {fault}" for name, fault in self._faults.items()])
        for rig in self._rigs:
            rate = 8e-6 * self._bytes[rig.name] / (now - self._counted)
            health.details[f"{rig.name}_mbit_s"] = f"{rate:.2f}"
            delay = self._delays.pop(rig.name, math.nan)
            health.details[f"{rig.name}_delay_s"] = f"{delay:.3f}"
            if abs(delay) > _LONGEST_DELAY:
                health.problems.append(
                    f"{rig.name} arrives {delay:.1f} s after it was sent, which misplaces targets: "
                    "synchronise the clocks, and give its link 2 Mbit/s"
                )
            if (silence := now - self._heard[rig.name]) > _SILENT_AFTER:
                health.problems.append(self._advice(rig))
            if silence > _LOG_AFTER and rig.name not in self._logged:
                self._logged.add(rig.name)
                _log.warning("%s", self._advice(rig))
        self._counted, self._bytes, self._faults = now, Counter(), {}
        return health

    def _advice(self, rig: Rig) -> str:
        arguments = f"host:={rig.host}" + " sim:=true" * self.options.sim
        return (
            f"nothing comes from {rig.name}: launch with {arguments} on its computer, and check "
            "its cameras, the network, ROS_DOMAIN_ID and ROS_AUTOMATIC_DISCOVERY_RANGE"
        )

    def _relay(self, rig: str, outlet: Any, message: Any) -> None:
        self._heard[rig] = time.monotonic()
        self._bytes[rig] += len(message.data)
        self._logged.discard(rig)
        try:
            sent, data = unpack(message.data.tobytes())
        except BrokenMessageError as error:
            self._faults[rig] = str(error)
            self.meter.dropped += 1
        else:
            outlet.publish(data)
            delay = (time.time_ns() - sent) / SECOND
            self._delays[rig] = min(delay, self._delays.get(rig, delay))
            self.meter.count(self._heard[rig])
