"""The text of a first site file."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from uav_perception.datatypes import BANDS

_HEAD = """\
# A first site file. config/airport.yaml explains every key; `uav-perception check` tests this one.
# Positions are [east, north, up] in metres from a point that you choose, and headings are
# compass degrees.

version: 1
"""
_UNMEASURED = """
# Delete this line once the positions and headings below are true. Until then it shows UNCONFIGURED.
example: true
"""
_TAIL = """
# ADS-B, GeoJSON zones and latitudes in reports need this.
# origin: {latitude: 0, longitude: 0, elevation: 0, geoid_height: 0}

# With no zones, alerts are raised everywhere.
# zones:
#   - {name: runway, polygon: [[-400, 60], [400, 60], [400, 180], [-400, 180]], ceiling: 120}
"""


def draft(site: Mapping[str, Sequence[Mapping[str, Any]]]) -> str:
    """What topics cannot tell is left as comments, or else marked as not yet true."""
    stations = any(site.get(key) for key in ("radars", "microphones", "rf"))
    sections = []
    for key, sensors in site.items():
        lines = [f"{key}:", *(line for sensor in sensors for line in _lines(key, sensor))]
        if key == "adsb":
            lines = ["# This needs the `origin` below.", *(f"# {line}" for line in lines)]
        sections.append("\n" + "\n".join(lines) + "\n")
    return "".join([_HEAD, _UNMEASURED * stations, *sections, _TAIL])


def _lines(key: str, sensor: Mapping[str, Any]) -> Iterator[str]:
    yield f"  - name: {json.dumps(sensor['name'])}"
    for band in (own for own in BANDS if own in sensor):
        yield f"    {band}:"
        yield f"      topic: {json.dumps(sensor[band]['topic'])}"
        yield "      # fov: 60   # degrees across the picture"
        if info := sensor[band].get("info"):
            yield f"      # info: {json.dumps(info)}   # in place of fov, if it is calibrated"
    if key == "rigs":
        yield "    # With these and each `fov`, it gives bearings. Without, it is one zone."
        yield from ("    # position: [0, 0, 5]", "    # heading: 0", "    # tilt: 0")
        return
    yield f"    topic: {json.dumps(sensor['topic'])}"
    yield "    period: 1   # seconds between its reports"
    if key != "adsb":
        yield from ("    position: [0, 0, 0]   # measure this", "    heading: 0   # and this")
