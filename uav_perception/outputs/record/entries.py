"""The changes that can be made to the record, each within a transaction."""

import hashlib
import math
import sqlite3
import time
import zlib

from uav_perception.datatypes import Alert, Command, FusedTracks, SiteStatus
from uav_perception.fusion.geometry import heading_of
from uav_perception.outputs.record.encoding import decode, encode, storable
from uav_perception.outputs.record.incident import NOT_A_DRONE, Deed

LARGEST_ID = 2**63 - 1
_FOR_TRACKS = {"overrule", "restore", "follow"}


def add_event(db: sqlite3.Connection, alert: Alert, site: str, *, presumed: bool = False) -> None:
    """A `presumed` end is one that fusion did not send. Any later word from fusion replaces it."""
    if max(alert.id, alert.track_id) > LARGEST_ID:  # not one of ours
        return
    if db.execute("SELECT 1 FROM forgotten WHERE alert = ?", (alert.id,)).fetchone():
        return
    row = db.execute("SELECT * FROM alerts WHERE id = ?", (alert.id,)).fetchone()
    if presumed and (not row or row["ended"] is not None):
        return
    data = encode(alert)
    event = (alert.id, _digest(data), alert.stamp, alert.event, presumed, data)
    if not db.execute("INSERT OR IGNORE INTO events VALUES (NULL,?,?,?,?,?,?)", event).rowcount:
        return
    if not row:
        db.execute("INSERT OR IGNORE INTO sites (data) VALUES (?)", (site,))
        db.execute(
            "INSERT INTO alerts (id, site, written, began, seen, level, track_id, latest) "
            "SELECT ?, id, 0, ?, ?, ?, 0, '' FROM sites WHERE data = ?",
            (alert.id, alert.stamp, alert.stamp, alert.level, site),
        )
    elif not presumed:
        db.execute("DELETE FROM events WHERE alert = ? AND presumed", (alert.id,))
    if alert.level == "alarm":
        # To have acknowledged a caution is not to have acknowledged the alarm that it becomes.
        db.execute(
            "UPDATE alerts SET level = 'alarm', acknowledged = 0 WHERE id = ? AND level != 'alarm'",
            (alert.id,),
        )
    if alert.event == "end" and alert.reason == "overruled":
        db.execute("UPDATE alerts SET acknowledged = 1 WHERE id = ?", (alert.id,))
    latest = events_of(db, alert.id)[-1]
    ended = latest.stamp if latest.event == "end" else None
    db.execute(
        "UPDATE alerts SET written = ?, began = min(began, ?), seen = coalesce(?, max(seen, ?)), "
        "ended = ?, track_id = ?, latest = ? WHERE id = ?",
        (
            time.time(),
            alert.stamp,
            ended,
            alert.stamp,
            ended,
            latest.track_id,
            encode(latest),
            alert.id,
        ),
    )
    _refresh(db, alert.id)


def events_of(db: sqlite3.Connection, alert_id: int) -> list[Alert]:
    rows = db.execute(
        "SELECT data FROM events WHERE alert = ? "
        "ORDER BY event = 'end', event != 'new', stamp, number",
        (alert_id,),
    )
    return [decode(Alert, row["data"]) for row in rows]


def add_command(db: sqlite3.Connection, command: Command) -> None:
    target, row = min(command.target, LARGEST_ID), None
    if command.action == "acknowledge":
        row = db.execute("SELECT id FROM alerts WHERE id = ?", (target,)).fetchone()
    elif command.action in _FOR_TRACKS and target:
        query = "SELECT id FROM alerts WHERE track_id = ? ORDER BY id DESC LIMIT 1"
        row = db.execute(query, (target,)).fetchone()
    deed = Deed(command.stamp, command.action, command.who, _particulars(command))
    add_deed(db, row and row["id"], deed, _digest(encode(command)))


def add_deed(
    db: sqlite3.Connection, alert_id: int | None, deed: Deed, digest: bytes | None = None
) -> None:
    texts = [storable(text) for text in (deed.action, deed.who, deed.text)]
    values = (digest, time.time(), alert_id, deed.stamp, *texts)
    added = db.execute("INSERT OR IGNORE INTO actions VALUES (NULL,?,?,?,?,?,?,?)", values).rowcount
    if not added or alert_id is None:
        return
    change = {
        "acknowledge": "acknowledged = 1",
        "overrule": "verdict = iif(verdict IN ('', 'drone'), :overruled, verdict)",
        "restore": "verdict = iif(verdict = 'drone', verdict, '')",
        "verdict": "verdict = :text",
        "pin": "pinned = 1",
        "unpin": "pinned = 0",
    }.get(deed.action)
    if change:
        given = {"id": alert_id, "text": texts[2], "overruled": NOT_A_DRONE}
        db.execute(f"UPDATE alerts SET {change} WHERE id = :id", given)
    _refresh(db, alert_id)


def add_pictures(db: sqlite3.Connection, pictures: list[FusedTracks]) -> None:
    for picture in pictures:
        values = (picture.stamp, zlib.compress(encode(picture).encode()))
        db.execute("INSERT OR IGNORE INTO pictures VALUES (?,?)", values)
        db.executemany(
            "UPDATE alerts SET seen = max(seen, ?) WHERE track_id = ? AND ended IS NULL",
            [(picture.stamp, track.id) for track in picture.tracks if track.id <= LARGEST_ID],
        )


def add_status(db: sqlite3.Connection, status: SiteStatus) -> None:
    db.execute("INSERT OR IGNORE INTO statuses VALUES (?,?)", (status.stamp, encode(status)))
    db.execute(
        "UPDATE alerts INDEXED BY alerts_pending SET seen = max(seen, ?) "
        "WHERE pending AND level = 'coverage' AND json_extract(latest, '$.sensors[0]') IN "
        "(SELECT value FROM json_each(?))",
        (status.stamp, encode(status.silent_sensors)),
    )


def _refresh(db: sqlite3.Connection, alert_id: int) -> None:
    """Whether it is still pending, and the words that it is found by."""
    db.execute(
        "UPDATE alerts SET pending = ended IS NULL OR (level = 'alarm' AND NOT acknowledged) "
        "WHERE id = ?",
        (alert_id,),
    )
    row = db.execute("SELECT verdict FROM alerts WHERE id = ?", (alert_id,)).fetchone()
    words = [str(alert_id), row["verdict"]]
    for own in events_of(db, alert_id):
        words += [own.level, own.label, own.mode, own.reason, str(own.track_id)]
        words += [*own.zones, *own.sensors]
    for deed in db.execute("SELECT action, who, text FROM actions WHERE alert = ?", (alert_id,)):
        words += [deed["who"], deed["text"] if deed["action"] == "note" else ""]
    text = storable("\n".join(dict.fromkeys(words))).casefold()
    db.execute("INSERT OR REPLACE INTO words (rowid, text) VALUES (?, ?)", (alert_id, text))


def _particulars(command: Command) -> str:
    parts = [command.rig] if command.rig else []
    if command.action in _FOR_TRACKS:
        parts.append(f"track {command.target}")
    if math.isfinite(command.azimuth):
        parts.append(f"bearing {heading_of(command.azimuth):.1f}°")
    if math.isfinite(command.elevation):
        parts.append(f"elevation {math.degrees(command.elevation):.1f}°")
    if command.zoom > 0:
        parts.append(f"zoom {command.zoom:.1f}")
    return ", ".join(parts)


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()[:16]
