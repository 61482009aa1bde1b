"""Videos and frame folders as stamped pictures."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import av

from uav_perception.datatypes import SECOND, Pixels
from uav_perception.errors import InputError

DEFAULT_FPS = 30.0
_PICTURE_SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".pgm", ".ppm", ".webp"}
_STREAM_TIMEOUT = 10.0


class Video:
    """A video file or stream. Stamps are its own, from 0, unless `fps` overrides them."""

    def __init__(self, source: str, *, fps: float | None = None, colour: bool = True) -> None:
        address = urlsplit(source)
        self._name = f"{address.scheme}://{address.hostname}" if "://" in source else source
        if "://" not in source and not Path(source).exists():
            raise InputError(f"{source} does not exist: give a video file or a folder of frames")
        try:
            location = source if "://" in source else str(Path(source).absolute())
            self._container = av.open(location, timeout=_STREAM_TIMEOUT)
            self._stream = self._container.streams.video[0]
        except (av.FFmpegError, IndexError):
            raise InputError(
                f"{self._name} is not a readable video: check that it plays and is not cut off"
            ) from None
        self._own_stamps = fps is None
        self.fps = fps or float(self._stream.average_rate or DEFAULT_FPS)
        self.count = self._stream.frames
        self._colour = colour

    def __iter__(self) -> Iterator[tuple[int, Pixels]]:
        start, count = None, 0
        with self._container:
            try:
                for frame in self._container.decode(self._stream):
                    seconds = count / self.fps
                    if self._own_stamps and frame.time is not None:
                        start = frame.time if start is None else start
                        seconds = frame.time - start
                    count += 1
                    yield round(seconds * SECOND), self._pixels(frame)
            except av.FFmpegError as error:
                raise InputError(
                    f"{self._name} breaks off after frame {count} ({error.strerror}): "
                    "copy or record it again"
                ) from None

    def _pixels(self, frame: av.VideoFrame) -> Pixels:
        if frame.format.components[0].bits > 8 and len(frame.format.components) == 1:
            return frame.to_ndarray(format="gray16le")
        return frame.to_ndarray(format="bgr24" if self._colour else "gray")


class FrameFolder:
    """The pictures in a folder, in natural order: `2` comes before `10`."""

    def __init__(self, folder: Path, *, fps: float | None = None) -> None:
        self._files = sorted(list_pictures(folder), key=_natural_order)
        self.fps = fps or DEFAULT_FPS
        self.count = len(self._files)

    def __iter__(self) -> Iterator[tuple[int, Path]]:
        for index, path in enumerate(self._files):
            yield round(index / self.fps * SECOND), path


def list_pictures(folder: Path) -> list[Path]:
    files = [
        path
        for path in (folder.iterdir() if folder.is_dir() else ())
        if path.suffix.lower() in _PICTURE_SUFFIXES and not path.name.startswith(".")
    ]
    if not files:
        raise InputError(f"{folder} is not a folder of pictures: give the one that holds them")
    return files


def _natural_order(path: Path) -> list[Any]:
    pieces = re.split(r"([0-9]+)", path.name.lower())
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)]


def open_footage(source: str, *, fps: float | None, colour: bool) -> Video | FrameFolder:
    if Path(source).is_dir():
        return FrameFolder(Path(source), fps=fps)
    return Video(source, fps=fps, colour=colour)
