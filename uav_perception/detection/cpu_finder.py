"""A detector net on a CPU runtime."""

from collections.abc import Sequence

from uav_perception.detection.cells import as_cells, has_every_cell, pick_cells, read_cells
from uav_perception.detection.finder import Finds, Shot
from uav_perception.detection.framing import net_input
from uav_perception.detection.heatmap import pick_peaks, read_peaks
from uav_perception.inference.backend import Backend
from uav_perception.inference.model_file import Card


class CpuFinder:
    """Batches gain nothing on a CPU, so it takes one shot at a time."""

    def __init__(self, backend: Backend, card: Card) -> None:
        self.backend, self.card, self.name = backend, card, backend.name

    def find(self, shots: Sequence[Shot]) -> list[Finds]:
        return [self._find(shot) for shot in shots]

    def _find(self, shot: Shot) -> Finds:
        card = self.card
        output = self.backend.run(net_input(card, shot))[0]
        if not card.classes:
            return read_peaks(pick_peaks(output), shot.size)
        pick = pick_cells if has_every_cell(output.shape, card) else as_cells
        return read_cells(pick(output, card), card, shot.size)
