"""Opens the journal, and brings its format up to date."""

import contextlib
import json
import logging
import os
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from observer.system.text import content_hash
from relay.protocol.errors import PulseError

log = logging.getLogger(__name__)

_FORMAT_1 = """
    CREATE TABLE sessions (
        id TEXT PRIMARY KEY, updated_at REAL NOT NULL, live INTEGER NOT NULL,
        view TEXT NOT NULL, private TEXT NOT NULL
    );
    CREATE INDEX sessions_by_age ON sessions (live, updated_at);
    CREATE TABLE events (
        session TEXT NOT NULL, seq INTEGER NOT NULL, type TEXT NOT NULL, body TEXT NOT NULL,
        PRIMARY KEY (session, seq)
    );
    CREATE INDEX usage_events ON events (session, seq) WHERE type = 'usage';
    CREATE TABLE touches (
        session TEXT NOT NULL, path TEXT NOT NULL, seq INTEGER NOT NULL, at REAL NOT NULL,
        operation TEXT NOT NULL, PRIMARY KEY (session, path, seq)
    ) WITHOUT ROWID;
    CREATE TABLE blobs (session TEXT NOT NULL, id TEXT NOT NULL, text TEXT NOT NULL, PRIMARY KEY (session, id));
    CREATE TABLE cards (
        id TEXT PRIMARY KEY, session TEXT NOT NULL, key TEXT NOT NULL, closed_at REAL, body TEXT NOT NULL
    );
    CREATE INDEX cards_by_key ON cards (key);
    CREATE INDEX cards_by_age ON cards (closed_at);
    CREATE TABLE commands (id TEXT PRIMARY KEY, at REAL NOT NULL, reply TEXT NOT NULL);
    CREATE TABLE preferences (name TEXT PRIMARY KEY, value TEXT NOT NULL)
"""
_FORMAT_2 = """
    ALTER TABLE sessions ADD COLUMN lifecycle TEXT NOT NULL DEFAULT '';
    CREATE TABLE quarantine (at REAL NOT NULL, source TEXT NOT NULL, id TEXT NOT NULL, body TEXT NOT NULL);
    UPDATE preferences SET name = replace(name, '.', '_');
    UPDATE cards SET body = json_remove(
        json_set(
            json_set(body, '$.wait', json_extract(body, '$.terms')),
            '$.wait.dialog_open', json_extract(body, '$.terms.contested')
        ),
        '$.terms', '$.wait.contested'
    ) WHERE json_valid(body)
"""
_FORMAT_3 = """
    CREATE TABLE images (
        session TEXT NOT NULL, id TEXT NOT NULL, source TEXT, size INTEGER NOT NULL, content BLOB NOT NULL,
        PRIMARY KEY (session, id)
    );
    CREATE TABLE link_targets (session TEXT NOT NULL, path TEXT NOT NULL, PRIMARY KEY (session, path)) WITHOUT ROWID;
    CREATE TABLE deleted (session TEXT PRIMARY KEY)
"""
# A longer write-ahead log is due to be folded into the journal.
MAX_IDLE_LOG_BYTES = 4_200_000
# If that has not kept up, the commit that passes this many pages folds it, and waits for the disk.
MAX_LOG_PAGES = 16_000


def _run(db: sqlite3.Connection, script: str) -> None:
    # Not executescript(), which would commit.
    for statement in script.split(";"):
        db.execute(statement)


def _grant(fingerprint: str) -> str:
    return content_hash(fingerprint, False)


def _session_in_format_2(view: dict[str, Any], old: dict[str, Any], now: float) -> tuple[object, object, int]:
    """The session's private part, its life cycle, and the pid that its calls and cards belong to."""
    state, worker, agent = old["adapter"] or {}, old["worker"], old["process"]
    by_hooks = view["agent"] == "claude" and view["origin"] != "headless"
    pid = agent["pid"] if agent and by_hooks else 0
    process = {"pid": agent and agent["pid"], "id": agent, "in_worker": bool(worker)}
    process |= {"attended": old["attended"], "has_host": state.get("has_host", False)}
    interrupted = state.get("interrupted") or state.get("interrupting")
    resumes = bool(old["halt"]) and any(message["from_user"] for message in old["inbox"])
    lifecycle = {
        **{name: old[name] for name in ("live", "failed", "agent_wakes")},
        **{name: view[name] for name in ("origin", "detail")},
        "worker": "none" if not worker else "closing" if worker["closing"] else "running",
        "closing_at": now,
        "processes": [process] * bool(agent),
        "working": [pid] * bool(old["turn"]),
        "subagents": {name: (label, pid) for name, label in old["subagents"].items()},
        "interrupt": state.get("stopped_for", "") if interrupted else None,
        "stop": "stopping" if resumes else old["halt"] or "none",
        "resume_after_stop": resumes,
        "stopped_at": now if old["halt"] else 0,
    }
    for call in old["calls"].values():
        call |= {"pid": pid, "grants": [_grant(call["fingerprint"])] * call["approved"]}
    asks = state.get("asks", [])
    requests = dict.fromkeys(asks, "")
    for request, hook in asks.items() if isinstance(asks, dict) else ():
        lifts_only = hook["permission_mode"] in ("dontAsk", "plan")
        gate = "restricted gate" if lifts_only else "gate"
        requests[request] = gate if hook["hook_event_name"] == "PreToolUse" else "prompt"
    renamed = {
        "native": "agent_session_id",
        "family": "subagent_ids",
        "told": "recorded",
        "speeches": "replies",
    }
    adapter = {renamed.get(name, name): value for name, value in state.items()} | {"last_process": agent}
    if adapter.get("ending"):
        adapter["endings"] = {pid: adapter["ending"]}
    return old | {"task": old["turn"] or {}, "requests": requests, "adapter": adapter}, lifecycle, pid


def _to_format_2(db: sqlite3.Connection) -> None:
    _run(db, _FORMAT_2)
    for session, view, old in db.execute("SELECT id, view, private FROM sessions").fetchall():
        # A row that cannot be converted keeps its empty life cycle, and is quarantined when it is read.
        with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
            private, lifecycle, pid = _session_in_format_2(json.loads(view), json.loads(old), time.time())
            values = (json.dumps(private), json.dumps(lifecycle), session)
            db.execute("UPDATE sessions SET private = ?, lifecycle = ? WHERE id = ?", values)
            query = "SELECT id, body FROM cards WHERE session = ? AND closed_at IS NULL"
            for card, body in db.execute(query, (session,)).fetchall():
                stored = json.loads(body)
                stored |= {"pid": pid, "grant": _grant(content_hash(stored["card"]["tool"], stored["input"]))}
                db.execute("UPDATE cards SET body = ? WHERE id = ?", (json.dumps(stored), card))


# Step N takes a journal from format N to N + 1. A released step never changes.
MIGRATIONS: list[Callable[[sqlite3.Connection], None]] = [
    lambda db: _run(db, _FORMAT_1),
    _to_format_2,
    lambda db: _run(db, _FORMAT_3),
]


def _back_up(db: sqlite3.Connection, path: Path, version: int) -> None:
    backup = path.with_name(f"{path.stem}.format-{version}{path.suffix}")
    backup.unlink(missing_ok=True)
    backup.touch(0o600)
    db.execute("VACUUM INTO ?", (str(backup),))


def _make_shrinkable(db: sqlite3.Connection) -> None:
    """It takes one rewrite of the file. On a full disk, that is left to the next start."""
    if not db.execute("PRAGMA auto_vacuum").fetchone()[0]:
        try:
            db.executescript("PRAGMA auto_vacuum = INCREMENTAL; VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
        except sqlite3.OperationalError as error:
            log.warning("the journal cannot shrink until Pulse starts again: %s", error)


def connect(path: Path) -> sqlite3.Connection:
    os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
    db = sqlite3.connect(path, timeout=0.2)
    try:
        version = db.execute("PRAGMA user_version").fetchone()[0]
        if version > len(MIGRATIONS):
            raise PulseError("failed", f"{path} was written by a newer Pulse. Upgrade Pulse")
        # A commit survives the death of any process. Power loss may cost the last ones, never the file.
        db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = FAST"
        )
        db.execute(f"PRAGMA journal_size_limit = {MAX_IDLE_LOG_BYTES}").fetchall()
        db.execute(f"PRAGMA wal_autocheckpoint = {MAX_LOG_PAGES}").fetchall()
        if 0 < version < len(MIGRATIONS):
            _back_up(db, path, version)
        for step in range(version, len(MIGRATIONS)):
            with db:
                db.execute("BEGIN")
                MIGRATIONS[step](db)
                db.execute(f"PRAGMA user_version = {step + 1}")
        _make_shrinkable(db)
    except BaseException:
        db.close()
        raise
    return db


def set_aside(path: Path) -> None:
    """Keeps a damaged journal, with its write-ahead log, for `sqlite3 .recover`."""
    kept = path.with_name(f"{path.stem}.damaged-{time.strftime('%Y%m%d-%H%M%S')}{path.suffix}")
    for suffix in ("-wal", "-shm", ""):
        with contextlib.suppress(FileNotFoundError):
            os.rename(f"{path}{suffix}", f"{kept}{suffix}")
