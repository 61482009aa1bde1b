"""Where the incident record is kept, and for how long."""

from uav_perception.sitefile.base import Section


class RecordSettings(Section):
    """Where the incident record is kept, and for how long."""
