"""Where a record's files lie."""

import os
import re
from pathlib import Path

from uav_perception.sitefile.schema import Site

LIVE, EXERCISES = "live", "exercises"
DATABASE, RESERVE = "record.sqlite3", "reserve"
EVIDENCE, INDEX, REPLAY = "incidents", "index.jsonl", "replay.mcap"


def record_root(site: Site | None) -> Path:
    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
    return (site and site.record.folder) or data / "uav_perception"


def record_folder(site: Site, *, exercise: bool, launch_id: str = "") -> Path:
    """Each launch of a simulation or replay has its own, since their ids and stamps repeat."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", launch_id)[:100] or "unnamed"
    return record_root(site) / EXERCISES / name if exercise else record_root(site) / LIVE


def evidence_folder(folder: Path, alert_id: int) -> Path:
    return folder / EVIDENCE / str(int(alert_id))


def make_private(folder: Path) -> Path:
    """Creates it, and any folder above it that is missing, for the owner alone."""
    if not folder.is_dir():
        make_private(folder.parent)
        folder.mkdir(0o700, exist_ok=True)
    return folder


def private_file(path: Path) -> Path:
    """Creates it empty, for the owner alone, unless it exists."""
    make_private(path.parent)
    path.touch(0o600)
    return path


def size_of(folder: Path) -> int:
    """Bytes, of files that may go while they are counted. A shared file counts in part."""
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            try:
                status = Path(parent, name).lstat()
            except FileNotFoundError:
                continue
            total += status.st_size // max(status.st_nlink, 1)
    return total
