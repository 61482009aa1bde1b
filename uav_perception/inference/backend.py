"""The one interface to every CPU runtime."""

from typing import Protocol

from uav_perception.datatypes import Floats, Pixels


class Backend(Protocol):
    """A loaded model. `name` gives the runtime and the precision it really uses.

    `input_shape` has 0 for each size that the model leaves open.
    """

    name: str
    metadata: dict[str, str]
    input_shape: tuple[int, ...]

    def run(self, batch: Pixels) -> Floats:
        """The model's output, which the next call may overwrite."""
        ...
