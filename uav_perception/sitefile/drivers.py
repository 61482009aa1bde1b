"""How a mount is reached."""

from typing import Literal

from uav_perception.sitefile.base import Section


class DriverSettings(Section):
    kind: Literal["joints", "onvif", "visca", "pelco-d"]

    @property
    def steps(self) -> tuple[int, int]:
        """How many speeds pan and tilt have in each direction, or 0 for any."""
        return 0, 0
