"""Who may reach the console."""

from uav_perception.sitefile.base import Section


class ConsoleSettings(Section):
    """Who may reach the console."""
