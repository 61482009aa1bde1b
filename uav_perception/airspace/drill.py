"""The test button's made-up drone."""

from collections.abc import Iterator

import numpy as np

from uav_perception.datatypes import (
    DRONE,
    LABELS,
    SECOND,
    Alert,
    FusedTrack,
    Level,
    TrackState,
)
from uav_perception.sitefile.schema import Site

TEST = "test"
_LASTS = 10 * SECOND
_HEIGHT = 30.0


class Drill:
    """It hovers in the first zone for ten seconds, under an alarm that is marked as an exercise."""

    def __init__(self, site: Site, ids: Iterator[int]) -> None:
        self._ids, zones = ids, [zone for zone in site.zones if zone.region is None]
        self._zones = tuple(zone.name for zone in zones[:1])
        ground = zones[0].outline(site.origin).representative_point().coords[0] if zones else (0, 0)
        self._position = np.array([*ground, _HEIGHT])
        self._alert: Alert | None = None
        self._wanted = False

    @property
    def tracks(self) -> tuple[FusedTrack, ...]:
        if not self._alert:
            return ()
        place = (self._position, np.zeros(3), np.eye(6), np.full(3, np.nan), np.nan, np.nan, 0.0)
        identity, classes = self._alert.track_id, np.eye(len(LABELS))[DRONE]
        return (FusedTrack(identity, TrackState.CONFIRMED, *place, classes, (TEST,), ()),)

    def start(self) -> None:
        self._wanted = not self._alert

    def step(self, now: int) -> list[Alert]:
        if self._alert and now - self._alert.stamp >= _LASTS:
            return self.close(now, "left")
        if not self._wanted:
            return []
        self._wanted, identity = False, next(self._ids)
        level: Level = "alarm"
        # Real tracks count up from the same start as alerts, so this one is put far from them.
        what = (identity + 2**52, "drone", 1.0, self._zones or ("everywhere",), (TEST,), (), "")
        evidence = ("the test button was pressed",)
        self._alert = Alert(
            now, identity, "new", level, *what, "exercise", evidence, self._position, 0.0
        )
        return [self._alert]

    def close(self, now: int, reason: str = "lost") -> list[Alert]:
        alert, self._alert = self._alert, None
        return [alert.ended(now, reason)] if alert else []
