"""The whole system: `ros2 launch uav_perception airport.launch.py [site:=FILE] [sim:=true]`."""

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.events.process import ProcessExited
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from uav_perception.nodes.plan import ARGUMENTS, LaunchOptions, plan_nodes
from uav_perception.nodes.supervisor import RESPAWN_DELAY


def _end_launch(event: ProcessExited, context: LaunchContext) -> list[Shutdown]:
    if context.is_shutdown:
        return []
    if event.returncode:
        raise RuntimeError(f"{event.process_name} failed; the cause is above")
    return [Shutdown(reason=f"{event.process_name} has finished")]


def _nodes(context: LaunchContext) -> list[Node]:
    given = {name: context.launch_configurations[name] for name in ARGUMENTS}
    return [
        Node(
            package="uav_perception",
            executable=plan.executable,
            namespace=plan.namespace,
            parameters=[
                {k: ParameterValue(v, value_type=type(v)) for k, v in plan.parameters.items()}
            ],
            additional_env=plan.environment,
            output="screen",
            respawn=plan.respawn,
            respawn_delay=RESPAWN_DELAY,
            on_exit=None if plan.respawn else _end_launch,
        )
        for plan in plan_nodes(LaunchOptions.parse(given))
    ]


def generate_launch_description() -> LaunchDescription:
    arguments = [
        DeclareLaunchArgument(name, default_value=str(field.default), description=field.description)
        for name, field in ARGUMENTS.items()
    ]
    return LaunchDescription([*arguments, OpaqueFunction(function=_nodes)])
