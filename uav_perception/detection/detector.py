"""The detector stage: a pair of pictures in, one list of targets out."""

from dataclasses import dataclass

import numpy as np

from uav_perception.datatypes import (
    Band,
    Crop,
    Detection,
    Detections,
    Floats,
    Pair,
    Pixels,
    View,
)
from uav_perception.detection.heatmap import finder_input, read_boxes
from uav_perception.errors import BrokenMessageError
from uav_perception.estimation.assignment import assign
from uav_perception.faults import Faults
from uav_perception.imaging.boxes import centres, holds, mapped
from uav_perception.imaging.camera_motion import CameraMotion
from uav_perception.imaging.crops import cut_crop
from uav_perception.imaging.decoding import decode, to_grey
from uav_perception.imaging.registration import Registration
from uav_perception.inference.backend import Backend
from uav_perception.sitefile.schema import Rig

_SURE = 0.4
_WORTH_A_CROP = 0.15
_SAME_TARGET = 0.8  # distance between the cameras' centres, in box sizes


@dataclass(frozen=True)
class _Found:
    """What one camera shows, in its own pixels."""

    band: Band
    grey: Pixels
    boxes: Floats
    scores: Floats

    @property
    def size(self) -> Floats:
        return np.array(self.grey.shape[::-1], float)

    @property
    def sure(self) -> Floats:
        return self.boxes[self.scores >= _SURE]

    def detections(self, boxes: Floats) -> list[Detection]:
        """Its targets, placed at `boxes`."""
        scores = self.scores.tolist()
        return [Detection(box, scores[index], self._crop(index)) for index, box in enumerate(boxes)]

    def _crop(self, index: int) -> tuple[Crop, ...]:
        if self.scores[index] < _WORTH_A_CROP:
            return ()
        return (cut_crop(self.grey, self.boxes[index], self.band),)


class Detector:
    """Searches each picture at its own resolution, then merges what both cameras saw.

    Boxes are in the RGB picture's pixels once there has been one, even while that camera is out.
    """

    def __init__(self, rig: Rig, finder: Backend) -> None:
        self.finder = finder
        self.faults = Faults()
        self._rig = rig
        self._registration = Registration(rig.ir_to_rgb)
        self.motion = CameraMotion()
        self._motion_band: Band | None = None
        self._rgb_size: Floats | None = None

    def step(self, pair: Pair) -> Detections | None:
        """None if no picture could be read, so a broken camera never reports an empty sky."""
        found = {band: self._search(band, picture) for band, picture in pair.pictures.items()}
        rgb, ir = found.get("rgb"), found.get("ir")
        lead = rgb or ir
        if lead is None:
            return None
        if lead.band != self._motion_band:
            self.motion.reset()
            self._motion_band = lead.band
        motion = self.motion.step(lead.grey, lead.sure)
        detections = []
        if rgb:
            self._rgb_size, detections = rgb.size, rgb.detections(rgb.boxes)
        if ir:
            if rgb:
                self._registration.learn(centres(ir.sure) / ir.size, centres(rgb.sure) / rgb.size)
            to_view = np.eye(3)
            if self._rgb_size is not None:
                to_view[:2] = self._registration.affine(ir.size, self._rgb_size)
            detections = _merge(detections, ir.detections(mapped(ir.boxes, to_view[:2])))
            if not rgb:
                motion = to_view[:2] @ np.vstack([motion, (0, 0, 1)]) @ np.linalg.inv(to_view)
        bands = tuple(seen.band for seen in (rgb, ir) if seen)
        camera: Band = "ir" if self._rgb_size is None else "rgb"
        width, height = map(int, lead.size if self._rgb_size is None else self._rgb_size)
        view = View(self._rig.name, camera, pair.number, width, height, bands)
        return Detections(pair.stamp, view, motion, tuple(detections))

    def _search(self, band: Band, picture: object) -> _Found | None:
        try:
            grey = to_grey(decode(picture))
        except BrokenMessageError as error:
            self.faults.note(f"{self._rig.name}/{band}", error)
            return None
        boxes, scores = read_boxes(self.finder.run(finder_input(grey))[0], *grey.shape[::-1])
        if masks := self._rig.cameras[band].masks:
            clear = ~holds(np.array(masks), centres(boxes)).any(axis=0)
            boxes, scores = boxes[clear], scores[clear]
        return _Found(band, grey, boxes, scores)


def _merge(rgb: list[Detection], ir: list[Detection]) -> list[Detection]:
    """One detection per target. It keeps the finer RGB box unless thermal is far surer."""
    if not rgb or not ir:
        return rgb or ir
    ours, theirs = (np.array([found.box for found in side]) for side in (rgb, ir))
    sizes = (ours[:, None, 2:] + theirs[None, :, 2:]) / 2
    apart = np.linalg.norm((centres(ours)[:, None] - centres(theirs)[None]) / sizes, axis=2)
    merged = list(rgb)
    rows, columns = assign(apart, _SAME_TARGET)
    for row, column in zip(rows.tolist(), columns.tolist(), strict=True):
        seen, warm = rgb[row], ir[column]
        box = seen.box if 2 * seen.score >= warm.score else warm.box
        score = 1 - (1 - seen.score) * (1 - warm.score)
        merged[row] = Detection(box, score, seen.crops + warm.crops)
    return merged + [found for index, found in enumerate(ir) if index not in columns]
