"""Other people's class names, as ours."""

import re
from collections.abc import Mapping

from uav_perception.datatypes import LABELS

IGNORED = -1
_SYNONYMS = {
    "drone": "uav uas suas quadcopter quadrotor multirotor multicopter hexacopter",
    "bird": "gull seagull crow pigeon goose geese",
    "airplane": "aeroplane plane aircraft airliner jet",
    "helicopter": "heli chopper rotorcraft",
}
_KNOWN = {word: label for label, words in _SYNONYMS.items() for word in (label, *words.split())}


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.casefold())


def our_class(name: str, meanings: Mapping[str, str]) -> int | None:
    """Its index in `LABELS`, `IGNORED`, or None if neither we nor the user's `meanings` know it."""
    known = _KNOWN | {_plain(key): meaning for key, meaning in meanings.items()}
    meaning = known.get(_plain(name)) or _KNOWN.get(_plain(name).removesuffix("s"))
    return None if meaning is None else LABELS.index(meaning) if meaning in LABELS else IGNORED
