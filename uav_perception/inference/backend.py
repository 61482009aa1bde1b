"""The one interface to every runtime."""

from typing import Protocol

from uav_perception.datatypes import Floats, Pixels


class Backend(Protocol):
    """A loaded model. `name` gives the runtime and the precision it really uses."""

    name: str
    metadata: dict[str, str]

    def run(self, batch: Pixels) -> Floats:
        """The model's output, which the next call may overwrite."""
        ...
