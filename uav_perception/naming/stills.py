"""Naming a detection from one picture alone."""

import numpy as np

from uav_perception.datatypes import NO_EVIDENCE, Detection, Floats
from uav_perception.inference.backend import Backend
from uav_perception.naming.opinion import CLUTTER, opinion, softmax
from uav_perception.naming.silhouette import silhouette
from uav_perception.naming.trace import Trace


def name_still(net: Backend, detection: Detection) -> Floats:
    """The four classes' chances. They sum to less than 1 by the chance that it is clutter."""
    for crop in detection.crops:
        if outline := silhouette(crop):
            trace = Trace(1)
            trace.add(0, outline, crop)
            look = opinion(net, outline.pixels[None], trace.table(), crop.band)
            return np.asarray(softmax(look.logits) * (1 - look.by_shape[CLUTTER]))
    return NO_EVIDENCE / 2
