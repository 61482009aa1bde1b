"""A preview's pictures with its tracks drawn on them."""

from dataclasses import replace

import cv2
import numpy as np

from uav_perception.datatypes import Pixels, Preview, SiteStatus, Snapshot, Tracks
from uav_perception.outputs.annotation import annotate


def annotated(preview: Preview, picture: Snapshot, status: SiteStatus | None) -> Pixels | None:
    """None if the picture cannot be decoded."""
    data = np.frombuffer(picture.data, np.uint8)
    pixels = cv2.imdecode(data, cv2.IMREAD_COLOR) if data.size else None
    if pixels is None:
        return None
    scale, corner = np.tile(pixels.shape[1::-1] / picture.box[2:], 2), picture.box * (1, 1, 0, 0)
    tracks = tuple(replace(own, box=(own.box - corner) * scale) for own in preview.tracks)
    return annotate(pixels, Tracks(preview.stamp, preview.view, tracks), status)
