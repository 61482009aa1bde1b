"""Stage data to ROS messages and back. A message has the name and fields of its dataclass.

Every value is converted to the field's own type here: rclpy sends an `int` or a `float32` that is
put in a `float64` field as garbage, without a word.
"""

import array
import re
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from std_msgs.msg import Header

from uav_perception import msg
from uav_perception.datatypes import SECOND
from uav_perception.recordings.stage_messages import from_message

__all__ = ["from_message", "header", "message_type", "to_message"]

_Converter = Callable[[Any], Any]
_SCALARS: dict[str, _Converter] = {"double": float, "string": str, "boolean": bool}


def header(stamp: int, frame_id: str = "map") -> Header:
    seconds, nanoseconds = divmod(int(stamp), SECOND)
    return Header(stamp=Time(sec=seconds, nanosec=nanoseconds), frame_id=frame_id)


def message_type(kind: type) -> Any:
    return getattr(msg, kind.__name__)


def to_message(data: Any) -> Any:
    kind: type = type(data)
    fields = {name: convert(getattr(data, name)) for name, convert in _writers(kind).items()}
    if hasattr(data, "view"):
        fields["header"] = header(data.stamp, f"{data.view.rig}_{data.view.camera}")
    elif hasattr(data, "stamp"):
        fields["header"] = header(data.stamp)
    return message_type(kind)(**fields)


@cache
def _writers(kind: type) -> dict[str, _Converter]:
    fields = message_type(kind).get_fields_and_field_types()
    return {name: _writer(declared) for name, declared in fields.items() if name != "header"}


def _writer(declared: str) -> _Converter:
    if declared == "sequence<uint8>":
        return lambda data: array.array("B", data)
    if sequence := re.fullmatch(r"sequence<(.+)>", declared):
        each = _writer(sequence[1])
        return lambda values: [each(value) for value in values]
    if declared.endswith("]"):
        dtype = np.dtype(declared.partition("[")[0])
        return lambda values: np.ascontiguousarray(values, dtype).ravel()
    return to_message if "/" in declared else _SCALARS.get(declared, int)
