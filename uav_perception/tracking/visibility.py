"""Which tracks are worth a box on the picture."""

from uav_perception.datatypes import Track, TrackState, View


def is_shown(track: Track, view: View) -> bool:
    """A coasting track is shown while it is in the picture and its box is likely to be right."""
    if track.state != TrackState.COASTING:
        return track.state == TrackState.CONFIRMED
    left, top, width, height = track.box.tolist()
    inside = 0 <= left + width / 2 <= view.width and 0 <= top + height / 2 <= view.height
    return bool(inside and track.covariance[0, 0] + track.covariance[1, 1] < width * height / 4)
