"""The names of our own topics."""

from uav_perception.nodes.plan import LaunchOptions
from uav_perception.sitefile.sensors import Rig

RECEIPTS = "/uav/replay/receipts"
FUSED_TRACKS, ALERTS, STATUS = "/uav/tracks", "/uav/alerts", "/uav/status"
COMMANDS = "/uav/commands"


def rig_topic(rig: Rig, name: str) -> str:
    return f"/uav/{rig.name}/{name}"


def at_centre(options: LaunchOptions, rig: Rig, name: str) -> str | None:  # noqa: ARG001
    """Where a node on the fusion computer reads a rig's topic; None if it does not come there."""
    return rig_topic(rig, name)
