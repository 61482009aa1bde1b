"""Stage data as JSON and back. A field that a later release adds takes its default."""

import dataclasses
import json
import math
from collections.abc import Callable
from enum import IntEnum
from functools import cache
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import numpy as np

Data = TypeVar("Data")


def plain(value: Any, digits: int = 4) -> Any:
    """For JSON, which has no NaN."""
    if isinstance(value, float | np.floating):
        return round(float(value), digits) if math.isfinite(value) else None
    if isinstance(value, np.ndarray | np.integer):
        return plain(value.tolist(), digits)
    if isinstance(value, tuple | list):
        return [plain(own, digits) for own in value]
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        return {key: plain(own, digits) for key, own in value.items()}
    return value


def encode(data: Any) -> str:
    return json.dumps(plain(data), separators=(",", ":"))


def decode(kind: type[Data], text: str | bytes) -> Data:
    hashable: type = kind
    data: Data = _reader(hashable)(json.loads(text))
    return data


def storable(text: str) -> str:
    """Without the NULs and lone surrogates that SQLite's text cannot hold."""
    return text.replace("\0", " ").encode(errors="replace").decode()


@cache
def _reader(hint: Any) -> Callable[[Any], Any]:
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        parts = {name: _reader(own) for name, own in get_type_hints(hint).items()}
        return lambda given: hint(**{k: parts[k](v) for k, v in given.items() if k in parts})
    if get_origin(hint) is tuple:
        each = _reader(get_args(hint)[0])
        return lambda values: tuple(map(each, values))
    if hint is float:
        return lambda value: math.nan if value is None else float(value)
    if isinstance(hint, type(IntEnum)):
        return hint
    return lambda value: np.array(value, float) if isinstance(value, list) else value
