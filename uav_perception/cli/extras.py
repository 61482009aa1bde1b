"""The packages that only some commands need."""

from importlib.util import find_spec

from uav_perception.errors import InputError


def require(extra: str, *modules: str) -> None:
    if missing := [name for name in modules if not find_spec(name)]:
        raise InputError(
            f'this needs {", ".join(missing)}: run `pip install ".[{extra}]"` in the repository'
        )


def require_ros() -> None:
    if not (find_spec("rclpy") and find_spec("uav_perception.msg")):
        raise InputError(
            "ROS 2 or our messages are missing: source your workspace, or `make setup`"
        )
