"""Sends each result to the files, and videos, that should hold it."""

from contextlib import ExitStack, closing
from pathlib import Path

from uav_perception.datatypes import Alert, Detections, Frame, FusedTracks, SiteStatus, Tracks
from uav_perception.outputs.result_files import ResultFiles, file_for_rig
from uav_perception.outputs.video import AnnotatedVideo
from uav_perception.sitefile.schema import Site

_LONGEST_BACKLOG = 256


class RunRecord(ExitStack):
    """A frame's detections and tracks may come in either order, as they do over ROS."""

    def __init__(self, folder: Path, site: Site, *, fused: bool, video: bool) -> None:
        super().__init__()
        self._files = self.enter_context(ResultFiles(folder, site, fused=fused))
        self._videos = {
            rig.name: self.enter_context(
                closing(AnnotatedVideo(file_for_rig(folder, "annotated.mp4", site, rig.name)))
            )
            for rig in site.rigs
            if video
        }
        self._halves: dict[tuple[str, int], Detections | Tracks] = {}
        self._status: SiteStatus | None = None

    def add(self, item: object) -> None:
        match item:
            case Frame() if self._videos:
                self._videos[item.rig].remember(item)
            case Detections() | Tracks():
                self._add_half(item)
            case FusedTracks():
                self._files.write_picture(item)
            case Alert():
                self._files.write_alert(item)
            case SiteStatus():
                self._status = item

    def _add_half(self, half: Detections | Tracks) -> None:
        key = (half.view.rig, half.view.frame)
        match self._halves.pop(key, None), half:
            case (Detections() as found, Tracks() as tracks) | (
                Tracks() as tracks,
                Detections() as found,
            ):
                self._files.write_frame(found, tracks)
                if self._videos:
                    self._videos[tracks.view.rig].draw(tracks, self._status)
            case _:
                self._halves[key] = half
                if len(self._halves) > _LONGEST_BACKLOG:
                    del self._halves[next(iter(self._halves))]
