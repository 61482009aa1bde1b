"""Writes the record. Several processes may each have a journal on one folder."""

import logging
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from uav_perception.datatypes import Alert, Command, FusedTracks, SiteStatus
from uav_perception.errors import InputError
from uav_perception.outputs.record import entries
from uav_perception.outputs.record.database import Database, connect, is_damage, schema_version
from uav_perception.outputs.record.folders import RESERVE, record_folder
from uav_perception.outputs.record.incident import VERDICTS, Deed, Summary
from uav_perception.outputs.record.orphans import Orphans
from uav_perception.recordings.bag_writer import public_site
from uav_perception.sitefile.schema import Site

__all__ = ["LONGEST_NOTE", "VERDICTS", "Journal", "record_folder"]

Result = TypeVar("Result")
LONGEST_NOTE = 2000
_TIMEOUT = 0.5  # seconds to wait for another writer
_REST = 2.0  # seconds after a failure in which the disk is left alone
_BACKLOG, _AT_ONCE = 10_000, 200
_log = logging.getLogger(__name__)


class Journal:
    """Any thread may call it, and neither it nor its constructor raises on trouble with the disk.

    `problem` is then a line for the operator, and is empty otherwise. Alerts and commands wait in
    memory meanwhile, and are written by a later call. So show alerts from your own memory, and
    use `pending` to fill that at the start.
    """

    def __init__(self, folder: Path, site: Site | None) -> None:
        """`site` is stored with each new alert. Notes, pins and verdicts need none."""
        self.folder, self.problem = folder, ""
        self._site = public_site(site) if site else ""
        self._database, self._lock = Database(folder, _TIMEOUT), threading.RLock()
        self._backlog: deque[Callable[[sqlite3.Connection], None]] = deque(maxlen=_BACKLOG)
        self._retry_at = 0.0
        self._orphans = Orphans()
        for summary in self.pending():
            self._orphans.add(summary.alert, summary.seen)

    def add_alert(self, alert: Alert) -> bool:
        """Call it before announcing the event. True once it is on disk. Repeats change nothing."""
        with self._lock:
            self._orphans.add(alert)
            return self._keep(partial(entries.add_event, alert=alert, site=self._site))

    def add_command(self, command: Command) -> bool:
        """Likewise. Two commands that are alike in every field, the stamp too, count as one.

        "acknowledge" marks its alert. "overrule" gives the track's latest alert the verdict
        `NOT_A_DRONE`, and "restore" takes that back.
        """
        return self._keep(partial(entries.add_command, command=command))

    def end_lost(self, news: FusedTracks | SiteStatus) -> list[Alert]:
        """Give it every fused picture and status. It is quick, and usually returns nothing.

        An alert that a killed fusion node left open is ended here as `lost`, 4 s after the new
        node's first output. The archivist alone calls this, and announces the ends.
        """
        with self._lock:
            ends = self._orphans.step(news)
            for end in ends:
                self._backlog.append(partial(entries.add_event, alert=end, site="", presumed=True))
            self.flush()
            return ends

    def pending(self) -> list[Summary]:
        """Open alerts, and alarms that have ended but need acknowledging; the oldest first."""

        def read(db: sqlite3.Connection) -> list[Summary]:
            return list(
                map(Summary.of, db.execute("SELECT * FROM alerts WHERE pending ORDER BY began"))
            )

        self.flush()
        if (found := self.attempt(read)) is not None:
            return found
        # What cannot be written just now can usually still be read.
        path = self._database.path
        with suppress(sqlite3.Error, InputError), closing(connect(path, _TIMEOUT)) as db:
            return read(db) if schema_version(db, path) else []
        return []

    def add_note(self, alert_id: int, text: str, *, who: str = "") -> None:
        """This, `pin` and `set_verdict` raise `InputError` if they cannot be done."""
        if not 0 < len(text.strip()) <= LONGEST_NOTE:
            raise InputError(f"a note has 1 to {LONGEST_NOTE} characters, not {len(text.strip())}")
        self._mark(alert_id, "note", who, text.strip())

    def pin(self, alert_id: int, *, pinned: bool = True, who: str = "") -> None:
        """Retention spares a pinned incident."""
        self._mark(alert_id, "pin" if pinned else "unpin", who, "")

    def set_verdict(self, alert_id: int, verdict: str, *, who: str = "") -> None:
        """What it really was: one of `VERDICTS`, or empty to take a verdict back."""
        if verdict and verdict not in VERDICTS:
            raise InputError(f"{verdict!r:.40} is no verdict: give one of {', '.join(VERDICTS)}")
        self._mark(alert_id, "verdict", who, verdict)

    def flush(self) -> bool:
        """Write what is waiting. True if nothing is left."""
        with self._lock:
            if batch := [self._backlog[i] for i in range(min(len(self._backlog), _AT_ONCE))]:
                for _ in self.attempt(lambda db: [change(db) for change in batch]) or ():
                    self._backlog.popleft()
            return not self._backlog

    def attempt(self, work: Callable[[sqlite3.Connection], Result]) -> Result | None:
        """Do `work` in one transaction; None if that failed."""
        with self._lock:
            if time.monotonic() < self._retry_at:
                return None
            for last in (False, True):
                try:
                    with (db := self._database.open()):
                        db.execute("BEGIN IMMEDIATE")
                        result = work(db)
                except (sqlite3.Error, OSError, InputError) as error:
                    if last or not self._mend(error):
                        self._fail(error)
                        break
                else:
                    self.problem = ""
                    return result
            return None

    def close(self) -> None:
        with self._lock:
            self._retry_at = 0.0
            while not self.flush() and not self.problem:
                continue
            self._database.close()

    def _keep(self, change: Callable[[sqlite3.Connection], None]) -> bool:
        with self._lock:
            self._backlog.append(change)
            return self.flush()

    def _mark(self, alert_id: int, action: str, who: str, text: str) -> None:
        def mark(db: sqlite3.Connection) -> bool:
            query = "SELECT 1 FROM alerts WHERE id = ?"
            known = (
                abs(alert_id) <= entries.LARGEST_ID and db.execute(query, (alert_id,)).fetchone()
            )
            if known:
                entries.add_deed(db, alert_id, Deed(time.time_ns(), action, who, text))
            return bool(known)

        self.flush()
        if (known := self.attempt(mark)) is None:
            raise InputError(self.problem)
        if not known:
            raise InputError(f"the record has no incident {alert_id}: search for its id")

    def _mend(self, error: Exception) -> bool:
        """Whether it is worth another try. A full disk gets back the space kept for this."""
        with suppress(OSError):
            if is_damage(error):
                self._database.set_aside()
                return True
            if "disk" in str(error):
                (self.folder / RESERVE).unlink()
                return True
        return False

    def _fail(self, error: Exception) -> None:
        problem = str(error)
        if not isinstance(error, InputError):
            problem = f"the record in {self.folder} cannot be written ({error}): check the disk"
        if problem != self.problem:
            _log.warning(problem)
        self.problem, self._retry_at = problem, time.monotonic() + _REST
