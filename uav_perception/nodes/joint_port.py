"""The topics of a mount that ros2_control drives."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from rclpy.duration import Duration
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from uav_perception.datatypes import Floats
from uav_perception.errors import InputError
from uav_perception.nodes.base import SiteNode
from uav_perception.pointing.drivers.joints import Waypoint
from uav_perception.recordings.messages import stamp_of
from uav_perception.sitefile.mounts import Mount

_SAME_CLOCK = 0.25  # a stamp that is older than this, or ahead, is taken for another clock's


class RosJointPort:
    """A `JointPort`. Make it on the node's thread, which must spin for positions to come."""

    def __init__(self, node: SiteNode, mount: Mount) -> None:
        if not (mount.driver and mount.driver.commands):
            raise InputError("only a mount with a driver of kind joints has joints to command")
        self._node, self._joints = node, {mount.pan, mount.tilt, mount.zoom}
        self._positions: dict[str, tuple[float, float]] = {}
        kind = JointTrajectory if mount.driver.interface == "trajectory" else Float64MultiArray
        self._publisher = node.create_publisher(kind, mount.driver.commands, 1)
        node.create_subscription(JointState, mount.topic, self._take, qos_profile_sensor_data)

    def positions(self) -> Mapping[str, tuple[float, float]]:
        return self._positions

    def heard(self) -> bool:
        return bool(self._publisher.get_subscription_count())

    def send_trajectory(self, joints: Sequence[str], points: Sequence[Waypoint]) -> None:
        """With no stamp the controller starts it on arrival, whatever its clock says."""
        steps = [
            JointTrajectoryPoint(
                positions=point.positions.tolist(),
                velocities=point.velocities.tolist(),
                time_from_start=Duration(seconds=point.seconds).to_msg(),
            )
            for point in points
        ]
        self._publisher.publish(JointTrajectory(joint_names=list(joints), points=steps))

    def send_velocities(self, velocities: Floats) -> None:
        self._publisher.publish(Float64MultiArray(data=velocities.tolist()))

    def _take(self, state: Any) -> None:
        """A message may hold only some of the joints, and others of the robot's."""
        age = (self._node.now() - stamp_of(state.header)) / 1e9
        measured_at = time.monotonic() - (age if 0 <= age <= _SAME_CLOCK else 0)
        given = zip(state.name, state.position, strict=False)
        self._positions = self._positions | {
            joint: (position, measured_at) for joint, position in given if joint in self._joints
        }
