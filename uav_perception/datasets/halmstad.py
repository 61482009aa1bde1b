"""The Halmstad multi-sensor drone data set (Svanström, Englund and Alonso-Fernandez, 2021)."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from uav_perception.datatypes import Band, Floats, Integers, Pixels
from uav_perception.errors import InputError
from uav_perception.imaging.decoding import decode
from uav_perception.recordings.footage import Video


@dataclass(frozen=True)
class LabelledFrame:
    """`labels` index `LABELS`."""

    grey: Pixels
    boxes: Floats
    identities: Integers
    labels: Integers


@dataclass(frozen=True)
class Clip:
    root: Path
    name: str

    @property
    def band(self) -> Band:
        return "ir" if self.name.startswith("IR_") else "rgb"

    @property
    def video(self) -> Path:
        return self.root / f"Video_{self.name.partition('_')[0]}" / f"{self.name}.mp4"

    @property
    def fps(self) -> int:
        """Thermal clips are tagged 30 a second but were shot at 60."""
        return 60 if self.band == "ir" else 30

    def frames(self, *, every: int = 1) -> Iterator[LabelledFrame]:
        rows = np.loadtxt(self.root / "gt" / f"{self.name}.txt", delimiter=",", ndmin=2)
        for index, (_, picture) in enumerate(Video(str(self.video))):
            if index % every == 0:
                own = rows[rows[:, 0] == index + 1]
                boxes = own[:, 2:6] - (1, 1, 0, 0)
                identities, labels = own[:, 1].astype(int), own[:, 7].astype(int) - 1
                yield LabelledFrame(decode(picture, colour=False).copy(), boxes, identities, labels)


def list_clips(root: Path, split: str) -> list[Clip]:
    index = root / "clips.csv"
    if not index.is_file():
        raise InputError(f"{index} is missing: give the folder that holds the Halmstad data set")
    with index.open(encoding="utf-8-sig") as rows:
        return [Clip(root, row["clip"]) for row in csv.DictReader(rows) if row["split"] == split]
