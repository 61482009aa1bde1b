"""The events that one link has yet to deliver."""

import logging
import sqlite3
import threading
from contextlib import closing
from pathlib import Path
from typing import Any

from uav_perception.outputs.links.link import Event
from uav_perception.outputs.record.folders import private_file

MOST_WAITING = 10_000
_REMEMBERED = 2000  # fusion repeats its last 1,000 events to a node that has restarted
_SCHEMA = """
CREATE TABLE IF NOT EXISTS events (
    number INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, body TEXT, alarm INTEGER NOT NULL
);
"""
_log = logging.getLogger(__name__)


class Outbox:
    """A queue in memory, with a copy on disk for the next start. A full disk costs only the copy.

    A row with no body has been dealt with. The file's name holds the version of its schema.
    """

    def __init__(self, folder: Path, link: str, most: int = MOST_WAITING) -> None:
        self.dropped, self.problem = 0, ""
        self._path, self._most = folder / f"outbox-1-{link}.sqlite3", most
        self._lock = threading.Lock()
        self._db: sqlite3.Connection | None = None
        rows = self._execute("SELECT key, body, alarm FROM events ORDER BY number")
        self._waiting = {key: Event(key, body, bool(alarm)) for key, body, alarm in rows if body}
        self._done = dict.fromkeys(key for key, body, _ in rows if not body)

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, event: Event) -> None:
        """Repeats change nothing. When it is full the oldest event goes, and alarms' go last."""
        with self._lock:
            if event.key in self._waiting or event.key in self._done:
                return
            self._waiting[event.key] = event
            self._execute(
                "INSERT OR IGNORE INTO events VALUES (NULL, ?, ?, ?)", *vars(event).values()
            )
            if len(self._waiting) > self._most:
                self.dropped += 1
                self._finish(min(self._waiting.values(), key=lambda own: own.alarm))

    def first(self) -> Event | None:
        with self._lock:
            return next(iter(self._waiting.values()), None)

    def remove(self, event: Event) -> None:
        with self._lock:
            self._finish(event)

    def close(self) -> None:
        with self._lock:
            self._disconnect()

    def _finish(self, event: Event) -> None:
        self._waiting.pop(event.key, None)
        self._done[event.key] = None
        self._execute("UPDATE events SET body = NULL WHERE key = ?", event.key)
        if len(self._done) > _REMEMBERED:
            del self._done[oldest := next(iter(self._done))]
            self._execute("DELETE FROM events WHERE key = ?", oldest)

    def _execute(self, statement: str, *values: object) -> list[Any]:
        try:
            if self._db is None:
                path = self._path if self._path.exists() else private_file(self._path)
                self._db = sqlite3.connect(path, 0.2, isolation_level=None, check_same_thread=False)
                self._db.executescript(f"PRAGMA journal_mode = WAL; {_SCHEMA}")
            with closing(self._db.execute(statement, values)) as cursor:
                rows = list(cursor)
        except (sqlite3.Error, OSError) as error:
            self._disconnect()
            problem = f"{self._path} cannot be written ({error}): free the disk, or delete the file"
            if problem != self.problem:
                _log.warning("%s", problem)
            self.problem = problem
            return []
        self.problem = ""
        return rows

    def _disconnect(self) -> None:
        if self._db:
            self._db.close()
        self._db = None
