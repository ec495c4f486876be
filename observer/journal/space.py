"""Gives the disk back what deleted sessions held, in steps that each take only a moment."""

import contextlib
import logging
import os
import sqlite3
from collections.abc import Collection, Iterator
from pathlib import Path

log = logging.getLogger(__name__)

# Each table that holds a session's history: the rest of its key, and how many rows one step deletes.
HISTORY = {
    "events": ("seq", 200),
    "touches": ("path, seq", 1000),
    "link_targets": ("path", 1000),
    "blobs": ("id", 4),
    "images": ("id", 2),
}
STEP_PAGES = 256
# The audit needs a deleted session's cards, but not what their calls would have written.
_EMPTY_CARDS = """
    UPDATE cards SET body = json_set(body, '$.input', json('{}'))
    WHERE session = ? AND closed_at IS NOT NULL AND json_valid(body)
"""


def deleted(db: sqlite3.Connection) -> list[str]:
    """The sessions whose history has yet to go."""
    return [session for (session,) in db.execute("SELECT session FROM deleted")]


def is_deleted(db: sqlite3.Connection, session: str) -> bool:
    return bool(db.execute("SELECT 1 FROM deleted WHERE session = ?", (session,)).fetchall())


def steps(db: sqlite3.Connection, sessions: Collection[str]) -> Iterator[None]:
    """Others may use the connection between any two, and may bring a session back."""
    for session in sessions:
        while is_deleted(db, session):
            with db:
                _delete_some(db, session)
            yield
    is_incremental = db.execute("PRAGMA auto_vacuum").fetchone()[0]
    while is_incremental and db.execute("PRAGMA freelist_count").fetchone()[0]:
        # Unlike execute(), this runs the pragma to its end.
        db.executescript(f"PRAGMA incremental_vacuum({STEP_PAGES})")
        yield


def _delete_some(db: sqlite3.Connection, session: str) -> None:
    for table, (key, rows) in HISTORY.items():
        some = f"SELECT {key} FROM {table} WHERE session = ?1 LIMIT {rows}"
        if (
            db.execute(f"DELETE FROM {table} WHERE session = ?1 AND ({key}) IN ({some})", (session,)).rowcount
            == rows
        ):
            return
    db.execute(_EMPTY_CARDS, (session,))
    db.execute("DELETE FROM deleted WHERE session = ?", (session,))


def _backups(journal: Path) -> list[Path]:
    return list(journal.parent.glob(f"{journal.stem}.format-*{journal.suffix}"))


def remove_backups(journal: Path, older_than: float) -> None:
    """A backup holds history, so it ages out as history does."""
    for backup in _backups(journal):
        if backup.stat().st_mtime < older_than:
            for suffix in ("-wal", "-shm", ""):
                Path(f"{backup}{suffix}").unlink(missing_ok=True)


def trim_backups(journal: Path, sessions: Collection[str]) -> None:
    """A deleted session leaves the backups too. It blocks. One that cannot be trimmed still ages out."""
    for backup in _backups(journal) if sessions else ():
        made = backup.stat()
        try:
            with contextlib.closing(sqlite3.connect(backup)) as db:
                _trim(db, [(session,) for session in sessions])
        except sqlite3.Error as error:
            log.warning("could not take deleted sessions out of %s: %s", backup, error)
        os.utime(backup, ns=(made.st_atime_ns, made.st_mtime_ns))


def _trim(db: sqlite3.Connection, sessions: list[tuple[str]]) -> None:
    # Rewriting the file drops what was deleted, so nothing need be wiped first.
    db.executescript("PRAGMA secure_delete = OFF")
    with db:
        db.executemany("DELETE FROM sessions WHERE id = ?", sessions)
        for table in {name for (name,) in db.execute("SELECT name FROM sqlite_master")} & {*HISTORY, "cards"}:
            db.executemany(f"DELETE FROM {table} WHERE session = ?", sessions)
    if db.total_changes:
        db.execute("VACUUM")
