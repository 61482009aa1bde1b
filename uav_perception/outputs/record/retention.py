"""Keeps a record within its age and size. Pinned incidents are spared, and do not count."""

import os
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from uav_perception.datatypes import SECOND
from uav_perception.errors import InputError
from uav_perception.outputs.record.entries import LARGEST_ID
from uav_perception.outputs.record.evidence import KEEP_FREE
from uav_perception.outputs.record.folders import (
    DATABASE,
    EVIDENCE,
    EXERCISES,
    RESERVE,
    evidence_folder,
    private_file,
    size_of,
)
from uav_perception.outputs.record.history import HEARTBEAT, History
from uav_perception.outputs.record.incident import LEAD_IN, TAIL
from uav_perception.outputs.record.journal import Journal
from uav_perception.sitefile.record import RecordSettings

QUIET_DAYS = 7  # for tracks at times with no alarm or caution
KEPT_EXERCISES = 10
_DAY = 86_400
_RESERVE = 16_000_000  # bytes held back, and given to the database when the disk is full
_SETTLED = 600  # seconds after which a folder is no longer being written
_IN_USE = 250  # seconds after an incident's end in which files that it shares may still grow
_ROWS, _GAPS = 2000, 200  # in one transaction, so that no alert waits long for it
_REMEMBERED = 2000  # ids, of alerts that fusion may yet send again


class Retention:
    """Call `sweep` about once a minute. It may take seconds, so give it a thread of its own."""

    def __init__(
        self, journal: Journal, settings: RecordSettings, clock: Callable[[], float] = time.time
    ) -> None:
        self._journal, self._folder, self._clock = journal, journal.folder, clock
        self._age, self._limit = settings.days * _DAY, settings.gigabytes * 1e9
        self._sizes: dict[str, int] = {}
        self._aged = -float("inf")

    def sweep(self) -> None:
        """A disk that something else has filled is no reason to delete anything."""
        now = self._clock()
        with suppress(OSError):
            if abs(now - self._aged) >= min(3600, self._age / 10):
                self._aged = now
                self._forget(
                    self._ids("NOT pinned AND ended NOTNULL AND written < ?", now - self._age)
                )
                self._thin(min(self._age, QUIET_DAYS * _DAY))
                self._sweep_exercises()
            if self.size() > self._limit:
                self._shrink()
            self._keep_reserve()

    def size(self) -> int:
        """Bytes, without the evidence of pinned incidents, or of a record that was set aside."""
        counted, total = set(map(str, self._ids("NOT pinned"))), 0
        for path in (self._folder / EVIDENCE).glob("*"):
            if path.name in counted:
                size = self._sizes.get(path.name) or size_of(path)
                if self._clock() - path.stat().st_mtime > _SETTLED:
                    self._sizes[path.name] = size
                total += size
        query = "SELECT * FROM pragma_page_count, pragma_page_size"
        pages = self._journal.attempt(lambda db: db.execute(query).fetchone())
        return total + (int(pages[0] * pages[1]) if pages else 0)

    def _shrink(self) -> None:
        """Quiet times' tracks go first, then cautions with no verdict, and then the oldest."""
        self._thin(60)
        order = "ORDER BY pending, level = 'alarm' OR verdict != '', began"
        spare = self._ids(
            f"NOT pinned AND ended NOTNULL AND written < ? {order}", self._clock() - _IN_USE
        )
        while spare and (excess := self.size() - 0.9 * self._limit) > 0:
            batch: list[int] = []
            while spare and excess > 0 and len(batch) < max(len(spare) // 20, 1):
                batch.append(spare.pop(0))
                excess -= size_of(evidence_folder(self._folder, batch[-1]))
            self._forget(batch)
            self._thin(60)

    def _ids(self, test: str, *values: object) -> list[int]:
        query = f"SELECT id FROM alerts WHERE {test}"
        return self._journal.attempt(lambda db: [row[0] for row in db.execute(query, values)]) or []

    def _forget(self, ids: list[int]) -> None:
        for alert_id in ids:
            if self._journal.attempt(partial(_delete_incident, alert_id=alert_id)):
                shutil.rmtree(evidence_folder(self._folder, alert_id), ignore_errors=True)
                self._sizes.clear()  # what it shared now counts for the others

    def _thin(self, quiet_age: float) -> None:
        """Deletes what is old and lies outside every incident that is left."""
        query = "SELECT max(stamp) FROM statuses UNION ALL SELECT max(stamp) FROM pictures"
        stamps = self._journal.attempt(lambda db: [row[0] or 0 for row in db.execute(query)])
        newest = min(max(stamps or [0]), int(self._clock() * SECOND))
        old = f"alert IS NULL AND written < {self._clock() - self._age}"
        for table, test, age, levels in (
            ("pictures", "1", quiet_age, "level != 'coverage'"),
            ("statuses", "1", self._age, "1"),
            ("actions", old, self._age, "1"),
        ):
            gaps = list(self._gaps(levels, newest - int(age * SECOND)))
            while self._journal.attempt(partial(_delete_rows, table, test, gaps)):
                time.sleep(0.02)  # lets other writers in
        while self._journal.attempt(_release_pages):
            time.sleep(0.02)

    def _gaps(self, levels: str, end: int) -> Iterator[tuple[int, int]]:
        query = (
            f"SELECT began, iif(ended ISNULL, {LARGEST_ID}, seen) FROM alerts "
            f"WHERE {levels} ORDER BY began"
        )
        if (spans := self._journal.attempt(lambda db: db.execute(query).fetchall())) is None:
            return
        start = -LARGEST_ID
        for began, seen in (*spans, (LARGEST_ID, LARGEST_ID)):
            if start < (stop := min(began - LEAD_IN - 2 * HEARTBEAT, end)):
                yield start, stop
            start = max(start, seen + TAIL)

    def _sweep_exercises(self) -> None:
        """Earlier exercises go whole, unless something in them is pinned."""
        root = self._folder.parent
        root = root if root.name == EXERCISES else root / EXERCISES
        written = {
            path: max(own.stat().st_mtime for own in (path, *path.iterdir()))
            for path in root.glob("*")
            if path != self._folder and (path / DATABASE).exists()
        }
        total = count = 0
        for path in sorted(written, key=written.__getitem__, reverse=True):
            with suppress(InputError):
                if not History(path).search(pinned=True, limit=1):
                    total, count, age = (
                        total + size_of(path),
                        count + 1,
                        self._clock() - written[path],
                    )
                    over = total > self._limit or count > KEPT_EXERCISES or age > self._age
                    if over and age > _SETTLED:
                        shutil.rmtree(path)

    def _keep_reserve(self) -> None:
        path = self._folder / RESERVE
        live = self._folder.parent.name != EXERCISES
        if live and not path.exists() and shutil.disk_usage(self._folder).free > KEEP_FREE:
            with private_file(path).open("wb") as file:
                os.posix_fallocate(file.fileno(), 0, _RESERVE)


def _delete_incident(db: sqlite3.Connection, alert_id: int) -> bool:
    if not db.execute("DELETE FROM alerts WHERE id = ? AND NOT pinned", (alert_id,)).rowcount:
        return False
    for rows in ("events WHERE alert", "actions WHERE alert", "words WHERE rowid"):
        db.execute(f"DELETE FROM {rows} = ?", (alert_id,))
    number = db.execute("INSERT INTO forgotten (alert) VALUES (?)", (alert_id,)).lastrowid
    db.execute("DELETE FROM forgotten WHERE number < ? - ?", (number, _REMEMBERED))
    return True


def _delete_rows(
    table: str, test: str, gaps: list[tuple[int, int]], db: sqlite3.Connection
) -> bool:
    """Some of them. Gaps that are done are taken off the list. True if any is left."""
    rows = f"SELECT rowid FROM {table} WHERE stamp > ? AND stamp < ? AND {test} LIMIT ?"
    left = _ROWS
    for _ in range(min(len(gaps), _GAPS)):
        left -= db.execute(
            f"DELETE FROM {table} WHERE rowid IN ({rows})", (*gaps[-1], left)
        ).rowcount
        if not left:
            break
        gaps.pop()
    return bool(gaps)


def _release_pages(db: sqlite3.Connection) -> bool:
    """Gives some free pages back to the disk."""
    before = db.execute("PRAGMA freelist_count").fetchone()[0]
    for _ in range(min(before, _ROWS)):
        db.execute("PRAGMA incremental_vacuum(1)").fetchall()
    return bool(db.execute("PRAGMA freelist_count").fetchone()[0] < before)
