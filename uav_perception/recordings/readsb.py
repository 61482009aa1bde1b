"""The `aircraft.json` that readsb and dump1090-fa write."""

import json
import math
from typing import Any

import numpy as np

from uav_perception.datatypes import SECOND, AdsbReport, Aircraft
from uav_perception.errors import BrokenMessageError

MAX_BYTES = 5_000_000
_FOOT, _KNOT = 0.3048, 1852 / 3600
# Metres that hold 95% of positions, by the navigation accuracy category.
_ACCURACIES = dict(enumerate((18520, 7408, 3704, 1852, 926, 556, 185, 93, 30, 10, 3), 1))
_MULTILATERATION = 300.0


def read_aircraft(text: bytes, sensor: str) -> AdsbReport:
    """Aircraft without a position are left out."""
    try:
        content = json.loads(text[:MAX_BYTES])
        known = [own for own in content["aircraft"] if "lat" in own and "lon" in own]
        return AdsbReport(
            round(float(content["now"]) * SECOND), sensor, tuple(map(_aircraft, known))
        )
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError, AttributeError):
        raise BrokenMessageError(
            "this is not a whole aircraft.json of at most 5 MB: give readsb's, as `source`"
        ) from None


def _aircraft(fields: dict[str, Any]) -> Aircraft:
    def number(*names: str) -> float:
        values = (fields[name] for name in names if fields.get(name) not in (None, "ground"))
        return float(next(values, math.nan))

    course, speed = math.radians(number("track")), number("gs") * _KNOT
    climb = number("geom_rate", "baro_rate") * _FOOT / 60
    accuracy = _ACCURACIES.get(fields.get("nac_p", 0), math.nan)
    return Aircraft(
        address=str(fields["hex"]),
        latitude=number("lat"),
        longitude=number("lon"),
        height_ellipsoid=number("alt_geom") * _FOOT,
        height_barometric=number("alt_baro") * _FOOT,
        on_ground=fields.get("alt_baro") == "ground",
        velocity=np.array([speed * math.sin(course), speed * math.cos(course), climb]),
        accuracy=_MULTILATERATION if fields.get("type") == "mlat" else accuracy,
        age=float(fields.get("seen_pos", 0)),
        category=str(fields.get("category", "")),
    )
