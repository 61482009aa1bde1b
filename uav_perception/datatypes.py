"""What the stages pass to each other.

Stamps are integer nanoseconds, so an output carries its picture's stamp exactly. Pixels count
from the picture's top left corner, and a box is left, top, width, height. Site positions are
east, north, up in metres. Azimuth turns anticlockwise from east (REP-103), in radians. NaN stands
for "not known". `msg/` gives each field's unit.
"""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
Pixels = NDArray[Any]
Band = Literal["rgb", "ir"]
Inputs = Literal["grey", "bgr", "bgr+thermal"]  # what a detector net looks at

SECOND = 1_000_000_000
BANDS: tuple[Band, ...] = ("rgb", "ir")
LABELS = ("drone", "bird", "airplane", "helicopter")
DRONE = LABELS.index("drone")
UNKNOWN = "unknown"
SILHOUETTE_SIZE = 32
FEATURES = 21  # of behaviour, for each look at a target
NO_EVIDENCE: Floats = np.full(len(LABELS), 1 / len(LABELS))
NO_POSE: Floats = np.full(3, np.nan)
UNNAMED: Floats = np.zeros(len(LABELS))
NO_EVIDENCE.flags.writeable = NO_POSE.flags.writeable = UNNAMED.flags.writeable = False


def likeliest(probabilities: Floats) -> str:
    """The best guess, or `unknown` while all classes are level."""
    level = probabilities.max() - probabilities.min() < 1e-6
    return UNKNOWN if level else LABELS[int(probabilities.argmax())]


class TrackState(IntEnum):
    TENTATIVE = 0
    CONFIRMED = 1
    COASTING = 2
    CLUTTER = 3


@dataclass(frozen=True)
class Frame:
    """One camera's picture: an array, an image file's path or a ROS message, not yet decoded."""

    rig: str
    band: Band
    stamp: int
    picture: Any


@dataclass(frozen=True)
class MountPose:
    """Pan (left) and tilt (up) in radians, and zoom as a magnification."""

    rig: str
    stamp: int
    pose: Floats


@dataclass(frozen=True)
class Pair:
    """The pictures of one instant, by band. `number` counts a rig's pairs from 1."""

    number: int
    stamp: int
    pictures: dict[Band, Any]
    pose: Floats = field(default_factory=lambda: NO_POSE)


@dataclass(frozen=True)
class View:
    """The picture that boxes refer to, and the cameras that contributed to them."""

    rig: str
    camera: Band
    frame: int
    width: int
    height: int
    bands: tuple[Band, ...]
    pose: Floats = field(default_factory=lambda: NO_POSE)


@dataclass(frozen=True)
class Crop:
    """A grey square around a target, resampled from `side` pixels of the camera that saw it.

    `corner` is where it starts in that camera's picture, and `box` where it lies in the view.
    """

    band: Band
    side: float
    corner: Floats
    box: Floats
    pixels: Pixels


@dataclass(frozen=True)
class Detection:
    """`class_scores` are all 0 if the model finds things without naming them."""

    box: Floats
    score: float
    crops: tuple[Crop, ...] = ()
    class_scores: Floats = field(default_factory=lambda: UNNAMED)


@dataclass(frozen=True)
class Detections:
    """`motion` is the 2x3 map from the previous picture's pixels to this one's."""

    stamp: int
    view: View
    motion: Floats
    detections: tuple[Detection, ...]


@dataclass(frozen=True)
class Track:
    """`detection` is the index of the detection it took in this frame, or -1."""

    id: int
    state: TrackState
    shown: bool
    box: Floats
    velocity: Floats
    covariance: Floats
    path: Floats
    score: float
    detection: int
    class_probabilities: Floats
    mode_probabilities: Floats


@dataclass(frozen=True)
class Tracks:
    stamp: int
    view: View
    tracks: tuple[Track, ...]


@dataclass(frozen=True)
class RadarPlot:
    """Angles are in the radar's own frame: x along its heading, y left, z up."""

    range: float
    azimuth: float
    elevation: float = np.nan
    range_rate: float = np.nan


@dataclass(frozen=True)
class RadarReport:
    stamp: int
    sensor: str
    plots: tuple[RadarPlot, ...]


@dataclass(frozen=True)
class AcousticReport:
    """What a microphone hears. The azimuth is in its own frame, and NaN without an array."""

    stamp: int
    sensor: str
    drone: float
    helicopter: float
    azimuth: float = np.nan


Input = Frame | MountPose | RadarReport | AcousticReport
Report = Tracks | RadarReport | AcousticReport


@dataclass(frozen=True)
class Sighting:
    """The camera track behind a fused track."""

    rig: str
    track_id: int


@dataclass(frozen=True)
class FusedTrack:
    """One target. Without a range it has only a line of sight from `origin`, if that."""

    id: int
    state: TrackState
    position: Floats
    velocity: Floats
    covariance: Floats
    origin: Floats
    azimuth: float
    elevation: float
    reach: float
    class_probabilities: Floats
    sensors: tuple[str, ...]
    sightings: tuple[Sighting, ...]

    @property
    def has_range(self) -> bool:
        return bool(np.isfinite(self.position[0]))


@dataclass(frozen=True)
class FusedTracks:
    stamp: int
    tracks: tuple[FusedTrack, ...]


Level = Literal["alarm", "caution", "coverage"]
Event = Literal["new", "update", "end"]
Mode = Literal["live", "exercise", "unconfigured"]


@dataclass(frozen=True)
class Alert:
    """One event in an alert's life. `track_id` is a fused track's, and 0 for coverage."""

    stamp: int
    id: int
    event: Event
    level: Level
    track_id: int
    label: str
    drone_probability: float
    zones: tuple[str, ...]
    sensors: tuple[str, ...]
    sightings: tuple[Sighting, ...]
    reason: str
    mode: Mode


@dataclass(frozen=True)
class SiteStatus:
    stamp: int
    state: Literal["clear", "caution", "alarm", "degraded"]
    mode: Mode
    alarms: int
    cautions: int
    silent_sensors: tuple[str, ...]
