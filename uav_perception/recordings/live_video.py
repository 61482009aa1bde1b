"""A network stream or a V4L2 device, as pictures stamped by this computer's clock."""

import math
import os
from collections.abc import Callable, Iterator

from uav_perception.datatypes import SECOND
from uav_perception.errors import InputError
from uav_perception.imaging.decoding import VideoPicture
from uav_perception.recordings.footage import Video, public_name
from uav_perception.sitefile.sensors import Camera

_DRIFT = 1e-3  # by which the camera's clock may be slower than ours
_BEHIND = SECOND  # after which pictures are not late: their stamps have jumped
_TIMEOUT = 3.0
_QUICK_START = {"rtsp_transport": "tcp", "analyzeduration": "500000", "flags": "low_delay"}


def live_pictures(camera: Camera, now: Callable[[], int]) -> Iterator[tuple[int, VideoPicture]]:
    """Raises when it breaks off.

    The stream's own intervals are kept, and placed by the picture that came soonest, so that the
    network's jitter does not look like a target's.
    """
    source = os.path.expandvars(camera.source or "")
    if "${" in source:
        raise InputError(f"{public_name(source)} names a variable that is not set: export it")
    options = (_QUICK_START if "://" in source else {}) | camera.source_options
    offset, before = math.inf, 0
    for stamp, picture in Video(source, options=options, timeout=_TIMEOUT):
        late = now() - stamp
        offset = min(offset + round(_DRIFT * (stamp - before)), late)
        offset = late if late - offset > _BEHIND else offset
        before = stamp
        yield stamp + int(offset), picture
    raise InputError(f"{public_name(source)} has ended: check the camera")
