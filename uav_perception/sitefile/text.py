"""Reading the small files that describe a site."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from uav_perception.errors import InputError

MAX_BYTES = 1_000_000


def read_small(path: Path, wanted: str) -> bytes:
    if not path.is_file():
        raise InputError(f"{path} is not a file: give {wanted}")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over 1 MB: give {wanted}")
    return path.read_bytes()


def parse_yaml(text: bytes | str, source: str) -> Any:
    try:
        return YAML(typ="safe", pure=True).load(text)
    except (YAMLError, RecursionError, ValueError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{source}, line {mark.line + 1}" if mark else source
        problem = str(getattr(error, "problem", None) or error).splitlines()[0][:120]
        raise InputError(
            f"{where}: {problem}: write YAML, indented with spaces and saved as UTF-8"
        ) from None
