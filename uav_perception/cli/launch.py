"""`uav-perception launch`."""

from argparse import Namespace
from importlib.util import find_spec

from uav_perception.errors import InputError
from uav_perception.nodes.plan import LaunchOptions, plan_nodes
from uav_perception.nodes.supervisor import supervise


def main(arguments: Namespace) -> int:
    for argument in arguments.arguments:
        if ":=" not in argument:
            raise InputError(f"{argument!r} is not NAME:=VALUE: write, for example, sim:=true")
    plans = plan_nodes(LaunchOptions.parse(dict(a.split(":=", 1) for a in arguments.arguments)))
    if not (find_spec("rclpy") and find_spec("uav_perception.msg")):
        raise InputError(
            "ROS 2 or our messages are missing: source your workspace, or `make setup`"
        )
    return supervise(plans)
