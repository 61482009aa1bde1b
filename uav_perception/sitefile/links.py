"""The other systems that are told of alerts."""

from uav_perception.sitefile.base import Section


class Links(Section):
    """The other systems that are told of alerts."""

    @property
    def any(self) -> bool:
        return False
