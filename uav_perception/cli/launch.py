"""`uav-perception launch`."""

from argparse import Namespace

from uav_perception.cli.extras import require_ros
from uav_perception.errors import InputError
from uav_perception.nodes.plan import LaunchOptions, plan_nodes
from uav_perception.nodes.supervisor import supervise


def main(arguments: Namespace) -> int:
    for argument in arguments.arguments:
        if ":=" not in argument:
            raise InputError(f"{argument!r} is not NAME:=VALUE: write, for example, sim:=true")
    plans = plan_nodes(LaunchOptions.parse(dict(a.split(":=", 1) for a in arguments.arguments)))
    require_ros()
    return supervise(plans)
