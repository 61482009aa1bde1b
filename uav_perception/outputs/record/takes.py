"""The clips and the replay of alarms that begin close together, written once for them all."""

import json
from collections.abc import Iterable
from contextlib import ExitStack, closing
from pathlib import Path

from uav_perception.datatypes import BANDS, Band, Preview
from uav_perception.outputs.record import spool
from uav_perception.outputs.record.clips import ClipWriter
from uav_perception.outputs.record.folders import INDEX, REPLAY, make_private, private_file
from uav_perception.recordings.bag_writer import Message

MOST_RIGS = 4
LARGEST_REPLAY = 250_000_000  # bytes, before compression


def add_to_index(folder: Path, name: str, **facts: object) -> None:
    """Each entry starts its own line, so one that was cut short spoils no other."""
    with private_file(folder / INDEX).open("a", encoding="utf-8") as index:
        index.write("\n" + json.dumps({"file": name, **facts}))


class Take:
    """Each incident's folder gets a hard link to each file, so it can be deleted by itself."""

    def __init__(self, began: int, folder: Path, lead_in: Iterable[Message]) -> None:
        self.began, self.rigs = began, set[str]()
        self._folders = [folder]
        self._clips: dict[tuple[str, Band], ClipWriter] = {}
        self._spool = folder / spool.SPOOL
        self._size = 0
        self._spooled: list[Path] = []
        if not (self._spool.exists() or (folder / REPLAY).exists()):  # from before a restart
            self._spooled.append(folder)
            self._size = spool.append(private_file(self._spool), lead_in)

    @property
    def has_room(self) -> bool:
        return bool(self._spooled) and self._size < LARGEST_REPLAY / 2

    def join(self, folder: Path) -> None:
        self._folders.append(make_private(folder))
        if not ((folder / spool.SPOOL).exists() or (folder / REPLAY).exists()):
            (folder / spool.SPOOL).hardlink_to(self._spool)
            self._spooled.append(folder)
        for key in self._clips:
            self._share(key, folder)

    def film(self, rig: str, lead_in: Iterable[Preview]) -> None:
        if rig not in self.rigs and len(self.rigs) < MOST_RIGS:
            self.rigs.add(rig)
            for preview in lead_in:
                self.add_preview(preview)

    def add_message(self, message: Message) -> None:
        if self._spooled and self._size < LARGEST_REPLAY:
            self._size = spool.append(self._spool, [message])

    def add_preview(self, preview: Preview) -> None:
        for picture in preview.pictures if preview.view.rig in self.rigs else ():
            if (key := (preview.view.rig, picture.band)) not in self._clips and key[1] in BANDS:
                path = self._folders[0] / f"clip-{key[0]}-{key[1]}-{preview.stamp}.mp4"
                self._clips[key] = ClipWriter(private_file(path), preview.stamp)
                for folder in self._folders:
                    self._share(key, folder)
            if clip := self._clips.get(key):
                clip.add(preview, picture)

    def close(self) -> None:
        with ExitStack() as stack:
            if self._spooled:
                stack.callback(spool.finish, self._spooled)
            for clip in self._clips.values():
                stack.enter_context(closing(clip))

    def _share(self, key: tuple[str, Band], folder: Path) -> None:
        clip = self._clips[key]
        if not (link := folder / clip.path.name).exists():
            link.hardlink_to(clip.path)
        add_to_index(folder, link.name, rig=key[0], band=key[1], start=clip.start)
