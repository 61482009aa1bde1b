"""The detector stage: a pair of pictures in, one list of targets out."""

from dataclasses import dataclass, replace

import numpy as np

from uav_perception.datatypes import (
    NO_POSE,
    Band,
    Detection,
    Detections,
    Floats,
    Pair,
    Pixels,
    View,
)
from uav_perception.detection.heatmap import find_boxes
from uav_perception.errors import BrokenMessageError
from uav_perception.estimation.assignment import assign
from uav_perception.faults import Faults
from uav_perception.imaging.boxes import centres, holds, mapped
from uav_perception.imaging.camera_motion import UNKNOWN_MOTION, CameraMotion
from uav_perception.imaging.crops import cut_crop
from uav_perception.imaging.decoding import decode
from uav_perception.imaging.optics import motion_between
from uav_perception.imaging.registration import Registration
from uav_perception.inference.backend import Backend
from uav_perception.sitefile.schema import Rig

_SURE = 0.45
_WORTH_A_CROP = 0.1
_MOST_CROPS = 64
_SAME_TARGET = 0.8  # distance between the cameras' centres, in box sizes


@dataclass(frozen=True)
class Found:
    """What one camera shows, best first, in its own pixels."""

    band: Band
    grey: Pixels
    boxes: Floats
    scores: Floats

    @property
    def sure(self) -> Floats:
        return self.boxes[self.scores >= _SURE]

    def detections(self) -> list[Detection]:
        return [
            Detection(box, score, (cut_crop(self.grey, box, self.band),))
            if score >= _WORTH_A_CROP and place < _MOST_CROPS
            else Detection(box, score)
            for place, (box, score) in enumerate(zip(self.boxes, self.scores.tolist(), strict=True))
        ]


class Detector:
    """Searches each picture at its own resolution, then merges what both cameras saw.

    Boxes are in the RGB picture's pixels once there has been one, even while that camera is out.
    """

    def __init__(self, rig: Rig, finder: Backend) -> None:
        self.finder = finder
        self.faults = Faults()
        self.registration = Registration(rig.ir_to_rgb)
        self.motions = {band: CameraMotion() for band in rig.cameras}
        self.sizes: dict[Band, Floats] = {}
        self._rig = rig
        self._pose = NO_POSE

    def step(self, pair: Pair) -> Detections | None:
        """None if no picture could be read, so a broken camera never reports an empty sky."""
        return self.combine(pair, self.search(pair))

    def search(self, pair: Pair) -> dict[Band, Found]:
        """The first half of a step. It needs no earlier frame, so it may run ahead in a thread."""
        found = {}
        for band, picture in pair.pictures.items():
            try:
                found[band] = self._search(band, decode(picture, colour=False))
            except BrokenMessageError as error:
                self.faults.note(f"{self._rig.name}/{band}", error)
        return found

    def combine(self, pair: Pair, found: dict[Band, Found]) -> Detections | None:
        """The second half of a step."""
        self.sizes |= {band: np.array(own.grey.shape[::-1], float) for band, own in found.items()}
        rgb, ir = found.get("rgb"), found.get("ir")
        lead = rgb or ir
        if lead is None:
            return None
        detections = lead.detections()
        if rgb and ir:
            self.registration.learn(
                *(centres(own.sure) / self.sizes[own.band] for own in (ir, rgb))
            )
            warm = _moved(ir.detections(), self._ir_to_rgb())
            detections = _merge(detections, warm) if self.registration.known else detections + warm
        elif ir and "rgb" in self.sizes:
            detections = _moved(detections, self._ir_to_rgb())
        camera: Band = "rgb" if "rgb" in self.sizes else "ir"
        width, height = map(int, self.sizes[camera])
        bands = tuple(seen.band for seen in (rgb, ir) if seen)
        view = View(self._rig.name, camera, pair.number, width, height, bands, pair.pose)
        motion = self._camera_motion(found, camera, pair.pose)
        return Detections(pair.stamp, view, motion, tuple(detections))

    def _search(self, band: Band, grey: Pixels) -> Found:
        boxes, scores = find_boxes(self.finder, grey)
        if masks := self._rig.cameras[band].masks:
            clear = ~holds(np.array(masks), centres(boxes)).any(axis=0)
            boxes, scores = boxes[clear], scores[clear]
        return Found(band, grey, boxes, scores)

    def _camera_motion(self, found: dict[Band, Found], camera: Band, pose: Floats) -> Floats:
        """From the first picture that has texture or, on blank sky, from the mount."""
        motion, before, self._pose = UNKNOWN_MOTION, self._pose, pose
        for band, follower in self.motions.items():
            if band not in found or not np.isnan(motion[0, 0]):
                follower.reset()
                continue
            motion = follower.step(found[band].grey, found[band].sure)
            if band != camera:
                to_rgb = np.vstack([self._ir_to_rgb(), (0, 0, 1)])
                motion = to_rgb[:2] @ np.vstack([motion, (0, 0, 1)]) @ np.linalg.inv(to_rgb)
        if np.isnan(motion[0, 0]) and self._rig.mount and (fov := self._rig.cameras[camera].fov):
            return motion_between(before, pose, self.sizes[camera], fov, self._rig.tilt)
        return motion

    def _ir_to_rgb(self) -> Floats:
        return self.registration.affine(self.sizes["ir"], self.sizes["rgb"])


def _moved(detections: list[Detection], affine: Floats) -> list[Detection]:
    return [
        Detection(
            mapped(found.box, affine),
            found.score,
            tuple(replace(crop, box=mapped(crop.box, affine)) for crop in found.crops),
        )
        for found in detections
    ]


def _merge(rgb: list[Detection], ir: list[Detection]) -> list[Detection]:
    """One detection per target. It keeps the finer RGB box unless thermal is far surer."""
    if not rgb or not ir:
        return rgb or ir
    ours, theirs = (np.array([found.box for found in side]) for side in (rgb, ir))
    sizes = (ours[:, None, 2:] + theirs[None, :, 2:]) / 2
    apart = np.linalg.norm((centres(ours)[:, None] - centres(theirs)[None]) / sizes, axis=2)
    weight = np.outer([found.score for found in rgb], [found.score for found in ir])
    merged = list(rgb)
    rows, columns = assign((apart - _SAME_TARGET) * weight, 0)
    for row, column in zip(rows.tolist(), columns.tolist(), strict=True):
        seen, warm = rgb[row], ir[column]
        box = seen.box if 2 * seen.score >= warm.score else warm.box
        score = 1 - (1 - seen.score) * (1 - warm.score)
        merged[row] = Detection(box, score, seen.crops + warm.crops)
    return merged + [found for index, found in enumerate(ir) if index not in columns]
