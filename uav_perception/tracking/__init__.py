"""Association and the track life cycle."""

from uav_perception.tracking.settings import TrackerSettings
from uav_perception.tracking.track_table import TrackTable
from uav_perception.tracking.tracker import Tracker

__all__ = ["TrackTable", "Tracker", "TrackerSettings"]
