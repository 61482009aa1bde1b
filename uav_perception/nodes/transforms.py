"""Mounts' poses on `/tf`, in both directions."""

import threading
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

from geometry_msgs.msg import Quaternion, Transform, TransformStamped, Vector3

from uav_perception.datatypes import Floats, MountPose
from uav_perception.nodes.base import Health, SiteNode, kept
from uav_perception.nodes.conversion import header
from uav_perception.nodes.feed_input import message_class
from uav_perception.pointing.frames import FrameChain, Joint, optical_rotation
from uav_perception.recordings.feeds import mount_feed
from uav_perception.recordings.messages import serialise, stamp_of, to_message
from uav_perception.sitefile.sensors import Rig

_TF_MESSAGE = "tf2_msgs/msg/TFMessage"


def pose_sender(node: SiteNode, rig: Rig) -> Callable[[MountPose], None]:
    """Publishes poses on the mount's `topic`, where its detector and a bag find them."""
    feed = mount_feed(rig)
    outlet = node.create_publisher(message_class(feed.types[0]), feed.topic, 10)
    return lambda pose: outlet.publish(serialise(to_message(pose, feed)))


def transform_sender(node: SiteNode, rig: Rig) -> Callable[[int, Floats], None]:
    """Publishes `<rig>_rgb` and `<rig>_ir` in `map` for a surveyed mount, if tf2 is there."""
    if not (rig.mount and rig.position and find_spec("tf2_msgs")) or rig.mount.frames:
        return lambda *_: None
    kind, place = message_class(_TF_MESSAGE), Vector3(**dict(zip("xyz", rig.position, strict=True)))
    outlet = node.create_publisher(kind, "/tf", 100)

    def send(stamp: int, pose: Floats) -> None:
        if pose[2] > 0:
            turn = Quaternion(
                **dict(zip("xyzw", optical_rotation(rig, pose).tolist(), strict=True))
            )
            shared = {
                "header": header(stamp),
                "transform": Transform(translation=place, rotation=turn),
            }
            each = [
                TransformStamped(child_frame_id=f"{rig.name}_{b}", **shared) for b in rig.cameras
            ]
            outlet.publish(kind(transforms=each))

    return send


class TransformsNode(SiteNode):
    """For a mount that something else steers: `/tf` in, `JointState` out."""

    def __init__(self, name: str, stop: threading.Event) -> None:
        super().__init__(name, stop)
        self._rig = self.own(
            "rig", [rig for rig in self.site.rigs if rig.mount and rig.mount.frames]
        )
        assert self._rig.mount
        assert self._rig.mount.frames
        self._frames, self._heard = self._rig.mount.frames, False
        self._chain, self._send = FrameChain(*self._frames), pose_sender(self, self._rig)
        for topic, qos in (("/tf", 100), ("/tf_static", kept(100))):
            take = partial(self._take, static=topic != "/tf")
            self.create_subscription(message_class(_TF_MESSAGE), topic, take, qos)

    def health(self) -> Health:
        heard, self._heard = self._heard, False
        problem = "/tf has no moving chain from {} down to {}: check `frames`".format(*self._frames)
        return Health(problems=[] if heard else [problem])

    def _take(self, message: Any, *, static: bool) -> None:
        for own in message.transforms:
            rotation = tuple(getattr(own.transform.rotation, axis) for axis in "xyzw")
            stamp = None if static else stamp_of(own.header)
            self._chain.add(Joint(own.header.frame_id, own.child_frame_id, rotation, stamp))
        if news := self._chain.news():
            self._heard = True
            self._send(MountPose(self._rig.name, *news))
