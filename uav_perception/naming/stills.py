"""Naming a detection from one picture alone."""

from uav_perception.datatypes import DRONE, LABELS, Detection
from uav_perception.inference.backend import Backend
from uav_perception.naming.opinion import opinion
from uav_perception.naming.silhouette import silhouette
from uav_perception.naming.trace import Trace


def name_still(net: Backend, detection: Detection) -> str:
    """The likeliest class. One look is too unsure to say anything about the detection's score."""
    if detection.class_scores.any():
        return LABELS[int(detection.class_scores.argmax())]
    for crop in detection.crops:
        if outline := silhouette(crop):
            trace = Trace(1)
            trace.add(0, outline, crop)
            look = opinion(net, outline.pixels[None], trace.table(), crop.band)
            return LABELS[int(look.logits.argmax())]
    return LABELS[DRONE]
