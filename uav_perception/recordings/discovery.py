"""A first site, from the names and types of the topics that there are."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from uav_perception.datatypes import Band
from uav_perception.recordings.feeds import TYPES, Kind

_THERMAL = re.compile(
    r"(?<![a-z])(ir|lwir|mwir)(?![a-z])|therm|infrared|boson|lepton", re.IGNORECASE
)
_COMMONPLACE = re.compile(
    r"rgb|colou?r|visible|eo|image|raw|rect|mono|compressed|reports?|scan|points|cam|camera"
)
_LISTS: dict[Kind, str] = {"radar": "radars", "acoustic": "microphones", "rf": "rf", "adsb": "adsb"}
_DERIVED = ("image_rect", "image_color", "image_mono")


def cameras_among(types: Mapping[str, str]) -> dict[str, Band]:
    """Without depth pictures, our own, and those that ROS tools make of another topic."""
    topics = [topic for topic, kind in sorted(types.items()) if kind in TYPES["rgb"]]
    topics = [t for t in topics if "depth" not in t.lower() and not t.startswith("/uav/")]
    raws = {topic.partition("/image_raw")[0] for topic in topics if "/image_raw" in topic}
    copies = tuple(f"{raw}/{name}" for raw in raws for name in _DERIVED)
    return {
        topic: "ir" if _THERMAL.search(topic) else "rgb"
        for topic in topics
        if topic.rpartition("/")[0] not in topics and not topic.startswith(copies)
    }


def first_site(types: Mapping[str, str]) -> dict[str, list[dict[str, Any]]]:
    """Each list of sensors. An RGB and a thermal camera are a rig if their names say so."""
    cameras, used = cameras_among(types), set[str]()
    groups: dict[str, list[str]] = defaultdict(list)
    lone_pair = sorted(cameras.values()) == ["ir", "rgb"]
    for topic in cameras:
        groups[_stem(min(cameras) if lone_pair else topic) or "camera"].append(topic)
    site: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for stem, topics in groups.items():
        distinct = len({cameras[topic] for topic in topics}) == len(topics)
        for members in [topics] if distinct else [[topic] for topic in topics]:
            own = {cameras[topic]: _camera(topic, types) for topic in members}
            site["rigs"].append({"name": _unique(stem, used), **dict(sorted(own.items())[::-1])})
    for kind, key in _LISTS.items():
        for topic, own_type in sorted(types.items()):
            # Lidars and depth cameras send point clouds too.
            if own_type in TYPES[kind] and ("Cloud" not in own_type or "radar" in topic.lower()):
                site[key].append({"name": _unique(_stem(topic) or kind, used), "topic": topic})
    return site


def _camera(topic: str, types: Mapping[str, str]) -> dict[str, str]:
    info = topic.removesuffix("/compressed").rpartition("/")[0] + "/camera_info"
    return {"topic": topic} | ({"info": info} if types.get(info) in TYPES["lens"] else {})


def _stem(topic: str) -> str:
    words = re.findall(r"[a-z0-9]+", topic.lower())
    stem = "_".join(w for w in words if not (_COMMONPLACE.fullmatch(w) or _THERMAL.search(w)))
    return (f"sensor_{stem}" if stem[:1].isdigit() else stem)[:56].rstrip("_")


def _unique(name: str, used: set[str]) -> str:
    names = (f"{name}_{number}" if number > 1 else name for number in range(1, len(used) + 2))
    used.add(free := next(own for own in names if own not in used))
    return free
