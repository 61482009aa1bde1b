"""`uav-perception record`."""

from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path

from uav_perception.errors import InputError
from uav_perception.nodes.plan import LaunchOptions, NodePlan
from uav_perception.nodes.supervisor import supervise


def main(arguments: Namespace) -> int:
    given = {name: getattr(arguments, name) for name in ("site", "out", "seconds")}
    options = LaunchOptions.parse({name: str(own) for name, own in given.items() if own})
    options.load_site()
    if Path(options.out).exists():
        raise InputError(f"{arguments.out} exists: choose another name for the bag, or remove it")
    if not (find_spec("rclpy") and find_spec("uav_perception.msg")):
        raise InputError(
            "ROS 2 or our messages are missing: source your workspace, or `make setup`"
        )
    return supervise([NodePlan("capture", "/uav", options.model_dump(), respawn=False)])
