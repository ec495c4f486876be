"""Folds SQLite's write-ahead log into the journal in a thread. A commit that did so would wait for the disk."""

import asyncio
import contextlib
import os
import sqlite3
from pathlib import Path

from observer.journal.database import MAX_IDLE_LOG_BYTES


class WriteAheadLog:
    def __init__(self, db: sqlite3.Connection, journal: Path) -> None:
        self._db, self._journal = db, journal
        self._lock = asyncio.Lock()
        self._changes_folded = 0

    def _fold(self) -> None:
        """It keeps no commit waiting. The next one starts the log over, and cuts its file down."""
        with contextlib.closing(sqlite3.connect(f"{self._journal.as_uri()}?mode=rw", uri=True)) as db:
            db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    async def fold_if_long(self) -> None:
        """A full disk shows as a failed commit, so it needs no report from here."""
        with contextlib.suppress(sqlite3.Error, OSError):
            changes = self._db.total_changes
            if (
                changes != self._changes_folded
                and os.path.getsize(f"{self._journal}-wal") > MAX_IDLE_LOG_BYTES
            ):
                self._changes_folded = changes
                async with self._lock:
                    await asyncio.to_thread(self._fold)

    async def empty(self) -> None:
        async with self._lock:
            await asyncio.to_thread(self._fold)
            # From a thread, this would make commits fail. A reader can hold it up, until the log next starts over.
            self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
