"""Holds the working set in memory, and changes it in transactions.

`transaction` is all or nothing: if its body raises or the journal cannot be written, memory is rolled back. It is
for whatever lets an agent do more. `best_effort` rolls back only if its body raises. If the journal cannot be
written, the change holds in memory and is saved with a later one. It is for observations, denials and stops.

Commits are synchronous, so that a command's effect and its remembered answer are saved together. A transaction
must not await.
"""

import asyncio
import json
import logging
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from pydantic import ValidationError

from observer.journal import database, space
from observer.journal.history import History
from observer.journal.wal import WriteAheadLog
from observer.model import images, task
from observer.model.approval import Approval
from observer.model.lifecycle import Frozen, Lifecycle
from observer.model.private import Private
from observer.model.session import Attachments, Session, Snapshot
from observer.system.tasks import run_query
from relay.protocol import state
from relay.protocol.base import GateLevel
from relay.protocol.errors import PulseError
from relay.protocol.events import Event, ToolResult

log = logging.getLogger(__name__)

# Of the sessions that have ended, this many stay listed in each `Session.category`.
# Older ones are read from the journal on demand.
LISTED = 50
# Longer than any command lives, so a replay is either remembered or expired.
COMMAND_MEMORY_SECONDS = 7 * 24 * 3600
# Past this much unsaved text, new events are dropped until the journal can be written again.
MAX_UNSAVED = 50_000_000
# Freeing the disk works for this long, and then leaves the event loop alone for as long.
FREEING_SECONDS = 0.01
_DROP_OLDEST_IMAGES = """
    DELETE FROM images WHERE rowid IN (
        SELECT rowid FROM (SELECT rowid, sum(size) OVER (ORDER BY rowid DESC) AS total FROM images WHERE session = ?)
        WHERE total > ?
    )
"""
# An event's rowid is its position in `GET /api/events`. It keeps up with the clock, in microseconds, because SQLite
# would give out the numbers of deleted rows again.
_ADD_EVENT = """
    REPLACE INTO events (rowid, session, seq, type, body)
    VALUES (max(?, (SELECT coalesce(max(rowid), 0) + 1 FROM events)), ?, ?, ?, ?)
"""
_KEY_COLUMNS = {"sessions": "id", "cards": "id", "preferences": "name"}

# Statements to run, each under a key that names its row. A later one replaces an earlier one with the same key.
Writes = dict[tuple[object, ...], tuple[str, tuple[Any, ...]]]


class Preferences(Frozen):
    """What is stored about the machine. Each field is a row."""

    gate: GateLevel = "risky"
    away: bool = False
    folders: list[str] = []
    groups: list[state.Group] = []
    rules: list[dict[str, object]] = []
    """The last good content of rules.toml."""
    claude_models: list[state.Choice] = []
    claude_price_factors: dict[str, float] = {}
    """What a model has really cost over its list price, where the two differ."""
    quotas: list[state.Quota] = []
    begun_at: float | None = None
    """When this journal replaced a lost one. It remembers no command from before."""
    pruned_at: float | None = None
    stopped_all_at: float = 0
    continue_until: float = 0
    """A session that meets a usage limit before this time continues when the limit resets."""


@dataclass
class Changes:
    sessions: list[Session] = field(default_factory=list)
    cards: list[Approval] = field(default_factory=list)
    events: list[tuple[Session, Event]] = field(default_factory=list)


@dataclass
class _Savepoint:
    preferences: Preferences
    sessions: dict[Session, Snapshot | None] = field(default_factory=dict)
    """As each was when it was first accessed. None if it was created here."""
    deleted: list[Session] = field(default_factory=list)
    writes: Writes = field(default_factory=dict)
    actions: list[Callable[[], object]] = field(default_factory=list)


def _attachment_writes(session: str, seq: int, attached: Attachments) -> Writes:
    writes: Writes = {}
    for path in attached.link_targets:
        writes["link_targets", session, path] = ("REPLACE INTO link_targets VALUES (?, ?)", (session, path))
    for image in attached.images:
        row = (session, image.id, image.source, len(image.content), image.content)
        writes["images", session, image.id] = ("REPLACE INTO images VALUES (?, ?, ?, ?, ?)", row)
    if attached.images:
        writes["images", session, seq] = (_DROP_OLDEST_IMAGES, (session, images.MAX_SESSION_BYTES))
    return writes


class Store:
    def __init__(self, path: Path, clock: Callable[[], float]) -> None:
        self._db = database.connect(path)
        self._path, self._freeing = path, asyncio.Lock()
        self.wal = WriteAheadLog(self._db, path)
        self.clock = clock
        self.history = History(path)
        self.listeners: list[Callable[[Changes], None]] = []
        self.problem = ""
        """Why the journal cannot be written, while it cannot."""
        self._open: list[_Savepoint] = []
        self._unsaved: Writes = {}
        self._unsaved_size = 0
        self._sessions: dict[str, Session] = {}
        self._in_use: WeakValueDictionary[str, Session] = WeakValueDictionary()
        self._committed: dict[str, Snapshot] = {}
        try:
            self._load()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        # The readers' connections are still open, so SQLite would leave the log as it is.
        with suppress(sqlite3.Error):
            self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        self._db.close()

    # Reading

    def _load(self) -> None:
        self.quarantined: int = self._db.execute("SELECT count(*) FROM quarantine").fetchone()[0]
        self.preferences = Preferences()
        for name, value in self._db.execute("SELECT name, value FROM preferences").fetchall():
            with self._reading("preferences", name):
                self.preferences = Preferences.model_validate(
                    {**dict(self.preferences), name: json.loads(value)}
                )
        query = """
            SELECT id FROM sessions WHERE live = 1 UNION SELECT session FROM cards WHERE closed_at IS NULL
            UNION SELECT id FROM (
                SELECT id, row_number() OVER (
                    PARTITION BY instr(view, '"helper":true') + instr(view, '"parent":"') > 0,
                        instr(view, '"archived":true') > 0, instr(view, '"state":"failed"') > 0
                    ORDER BY updated_at DESC
                ) AS place FROM sessions WHERE live = 0
            ) WHERE place <= ?
        """
        for (session_id,) in self._db.execute(query, (LISTED,)).fetchall():
            self.find(session_id)

    @contextmanager
    def _reading(self, table: str, key: str) -> Iterator[None]:
        """Moves a row that cannot be read to the quarantine table, so that it costs only itself."""
        try:
            yield
        except (ValidationError, json.JSONDecodeError, RecursionError):
            log.exception("the row %s of %s is unreadable, so it is quarantined", key, table)
            where = f"FROM {table} WHERE {_KEY_COLUMNS[table]} = ?"
            row = json.dumps(self._db.execute(f"SELECT * {where}", (key,)).fetchone(), default=repr)
            kept = ("INSERT INTO quarantine VALUES (?, ?, ?, ?)", (self.clock(), table, key, row))
            self.quarantined += ("quarantine", table, key) not in self._unsaved
            self._save(
                {("quarantine", table, key): kept, (table, key): (f"DELETE {where}", (key,))}, durable=False
            )

    def _read_session(self, session_id: str) -> Session | None:
        query = "SELECT view, private, lifecycle FROM sessions WHERE id = ?"
        for view, private, lifecycle in self._db.execute(query, (session_id,)).fetchall():
            with self._reading("sessions", session_id):
                session = Session(
                    state.Session.model_validate_json(view),
                    Private.model_validate_json(private),
                    Lifecycle.model_validate_json(lifecycle),
                    self.clock,
                )
                cards = self._read_cards("closed_at IS NULL AND session = ?", session_id)
                session.approvals = {approval.card.id: approval for approval in cards}
                return session
        return None

    def _read_cards(self, condition: str, value: str) -> list[Approval]:
        found = []
        query = f"SELECT id, body FROM cards WHERE {condition} ORDER BY rowid"
        for card_id, body in self._db.execute(query, (value,)).fetchall():
            with self._reading("cards", card_id):
                found.append(Approval.model_validate_json(body))
        return found

    def _add(self, session: Session) -> None:
        self._sessions[session.id] = self._in_use[session.id] = session
        self._committed[session.id] = session.snapshot()
        session.on_access = self._track

    def find(self, session_id: str) -> Session | None:
        if session_id not in self._sessions and (
            session := self._in_use.get(session_id) or self._read_session(session_id)
        ):
            self._add(session)
        return self._sessions.get(session_id)

    def get(self, session_id: str) -> Session:
        if session := self.find(session_id):
            return session
        raise PulseError("not_found", f"There is no session {session_id}")

    def has(self, session: Session) -> bool:
        return self._sessions.get(session.id) is session

    def loaded(self) -> list[Session]:
        return list(self._sessions.values())

    def live(self) -> list[Session]:
        return [session for session in self._sessions.values() if session.lifecycle.live]

    def listed(self) -> list[Session]:
        """Live sessions and the latest that have ended or been opened, newest first."""
        newest = sorted(self._sessions.values(), key=lambda session: -session.wanted_at)
        counts: Counter[tuple[bool, bool, bool]] = Counter()
        listed = []
        for session in newest:
            counts[session.category] += not session.is_current
            if session.is_current or counts[session.category] <= LISTED:
                listed.append(session)
        return sorted(listed, key=lambda session: -session.updated_at)

    def open_cards(self) -> list[Approval]:
        cards = [approval for session in self._sessions.values() for approval in session.open_cards]
        return sorted(cards, key=lambda approval: approval.card.created_at)

    def card(self, card_id: str) -> Approval:
        at_hand = [session.approvals[card_id] for session in self.loaded() if card_id in session.approvals]
        for approval in at_hand or self._read_cards("id = ?", card_id):
            return approval
        raise PulseError("not_found", f"There is no card {card_id}")

    def card_by_key(self, session: Session, key: str) -> Approval | None:
        """The latest card of that request."""
        at_hand = [approval for approval in session.approvals.values() if approval.wait.key == key]
        found = at_hand or [
            each for each in self._read_cards("key = ?", key) if each.card.session == session.id
        ]
        return found[-1] if found else None

    def group(self, group_id: str) -> state.Group:
        for group in (group for group in self.preferences.groups if group.id == group_id):
            return group
        raise PulseError("not_found", f"There is no group {group_id}")

    def members(self, group_id: str) -> list[Session]:
        return [session for name in self.group(group_id).sessions if (session := self.find(name))]

    def budget_left(self, group_id: str) -> float | None:
        budget = self.group(group_id).max_budget_usd
        return None if budget is None else budget - sum(each.spent_usd for each in self.members(group_id))

    def is_spent(self, group_id: str) -> bool:
        return (left := self.budget_left(group_id)) is not None and left <= 0

    def askers(self, session: Session) -> list[Session]:
        """The session that asked this one, the one that asked that, and so on."""
        asker = self.find(session.view.parent) if session.view.parent else None
        return [asker, *self.askers(asker)] if asker else []

    def asked_by(self, *askers: Session) -> list[Session]:
        """The sessions that they have asked and that have yet to end, with those that these have asked."""
        names = {session.id for session in askers}
        own = [each for each in self.loaded() if each.has_open_ask and each.view.parent in names]
        return own and [*own, *self.asked_by(*own)]

    def reply_to(self, command: str) -> str | None:
        if unsaved := self._unsaved.get(("commands", command)):
            return str(unsaved[1][-1])
        row = self._db.execute("SELECT reply FROM commands WHERE id = ?", (command,)).fetchone()
        return row[0] if row else None

    def saved_seq(self, session_id: str) -> int:
        query = "SELECT coalesce(max(seq), 0) FROM events WHERE session = ?"
        return int(self._db.execute(query, (session_id,)).fetchone()[0])

    # Changing, inside a transaction

    def create(self, session_id: str, agent: str, cwd: str) -> Session:
        now = self.clock()
        view = state.Session(
            id=session_id, agent=agent, cwd=cwd, created_at=now, started_at=now, updated_at=now
        )
        if space.is_deleted(self._db, session_id) or ("deleted", session_id) in self._unsaved:
            for table in (*space.HISTORY, "deleted"):
                self._open[-1].writes[table, session_id] = (
                    f"DELETE FROM {table} WHERE session = ?",
                    (session_id,),
                )
        else:
            # A session whose row was quarantined still has its events.
            view.last_seq = self.saved_seq(session_id)
        session = Session(view, Private(), Lifecycle(), self.clock)
        self._add(session)
        self._open[-1].sessions[session] = None
        return session

    def delete(self, session: Session) -> None:
        """The session's cards stay, as the record of who decided what, until they age out."""
        self._track(session)
        self._forget(session)
        self._open[-1].deleted.append(session)
        self._delete_rows(session.id)

    def _forget(self, session: Session) -> None:
        del self._sessions[session.id], self._in_use[session.id], self._committed[session.id]

    def _delete_rows(self, session_id: str) -> None:
        """Its history may be large, so `free_disk` removes that."""
        self._open[-1].writes |= {
            ("sessions", session_id): ("DELETE FROM sessions WHERE id = ?", (session_id,)),
            ("deleted", session_id): ("REPLACE INTO deleted VALUES (?)", (session_id,)),
        }

    def prefer(self, **changes: object) -> None:
        changed = Preferences.model_validate({**dict(self.preferences), **changes})
        for name, value in changed.model_dump(include=set(changes)).items():
            row = (name, json.dumps(value))
            self._open[-1].writes["preferences", name] = ("REPLACE INTO preferences VALUES (?, ?)", row)
        self.preferences = changed

    def remember_reply(self, command: str, reply: str) -> None:
        row = (command, self.clock(), reply)
        self._open[-1].writes["commands", command] = ("REPLACE INTO commands VALUES (?, ?, ?)", row)

    def after_commit(self, action: Callable[[], object]) -> None:
        """For what cannot be rolled back, such as a signal."""
        self._open[-1].actions.append(action)

    def prune(self, retention_seconds: float) -> float:
        """Returns the cutoff. It moves on by two days at most, so a clock that leaps ahead deletes nothing soon."""
        now = min(self.clock(), (self.preferences.pruned_at or self.clock()) + 2 * 86_400)
        cutoff = now - retention_seconds
        with self.transaction():
            self.prefer(pruned_at=now)
            for session in self.loaded():
                for card in (card for card in session.view.expired if card.expired_at < cutoff):
                    task.dismiss(session, card.id)
            query = "SELECT id FROM sessions WHERE live = 0 AND updated_at < ?"
            for (session_id,) in self._db.execute(query, (cutoff,)).fetchall():
                self._delete_rows(session_id)
                if session_id in self._in_use:
                    self.delete(self.get(session_id))
            ages = ("cards", "closed_at", cutoff), ("quarantine", "at", cutoff)
            for table, column, limit in (*ages, ("commands", "at", now - COMMAND_MEMORY_SECONDS)):
                self._open[-1].writes[table,] = (f"DELETE FROM {table} WHERE {column} < ?", (limit,))
        self.quarantined = self._db.execute("SELECT count(*) FROM quarantine").fetchone()[0]
        return cutoff

    async def free_disk(self) -> None:
        """Removes the history of deleted sessions, and shrinks the files that held it."""
        async with self._freeing:
            try:
                await run_query(space.trim_backups, self._path, gone := space.deleted(self._db))
                pause_at = time.monotonic() + FREEING_SECONDS
                for _ in space.steps(self._db, gone):
                    if time.monotonic() > pause_at:
                        await asyncio.sleep(FREEING_SECONDS)
                        await self.wal.fold_if_long()
                        pause_at = time.monotonic() + FREEING_SECONDS
                await self.wal.empty()
            except (sqlite3.Error, OSError) as error:
                log.warning(
                    "could not free the journal's disk, and will try again within the hour: %s", error
                )

    def unload_old(self) -> None:
        for session in set() if self.problem else set(self.loaded()) - set(self.listed()):
            del self._sessions[session.id], self._committed[session.id]

    # Transactions

    def transaction(self) -> AbstractContextManager[None]:
        return self.begin(durable=True)

    def best_effort(self) -> AbstractContextManager[None]:
        return self.begin(durable=False)

    @contextmanager
    def begin(self, durable: bool) -> Iterator[None]:
        """Inside another transaction it is a savepoint, and the outer one decides what is saved."""
        point = _Savepoint(self.preferences)
        self._open.append(point)
        try:
            yield
            changes = self._commit(point, durable) if len(self._open) == 1 else None
        except BaseException:
            self._roll_back(point)
            raise
        finally:
            self._open.pop()
        if changes is None:
            outer = self._open[-1]
            outer.sessions = point.sessions | outer.sessions
            outer.deleted += point.deleted
            outer.writes |= point.writes
            outer.actions += point.actions
            return
        if changes.sessions or point.writes:
            point.actions += [partial(listener, changes) for listener in self.listeners]
        for action in point.actions:
            try:
                action()
            except Exception:
                log.exception("an action after a commit failed")

    def _track(self, session: Session) -> None:
        if (
            self._open
            and session not in (point := self._open[-1]).sessions
            and self.find(session.id) is session
        ):
            untouched = all(session not in outer.sessions for outer in self._open)
            point.sessions[session] = self._committed[session.id] if untouched else session.snapshot()

    def _roll_back(self, point: _Savepoint) -> None:
        self.preferences = point.preferences
        for session, before in point.sessions.items():
            if before:
                session.restore(before)
            if session in point.deleted:
                self._add(session)
            if before is None:
                self._forget(session)

    def _commit(self, point: _Savepoint, durable: bool) -> Changes:
        changes, writes, snapshots = Changes(), dict(point.writes), {}
        for session, before in list(point.sessions.items()):
            if self.has(session):
                snapshots[session] = self._collect(session, before, changes, writes)
        if writes:
            self._save(writes, durable)
        for session, snapshot in snapshots.items():
            session.new_events, session.new_blobs, session.new_attachments = [], {}, {}
            if not self.problem:
                session.approvals = {approval.card.id: approval for approval in session.open_cards}
            self._committed[session.id] = replace(snapshot, approvals=dict(session.approvals), event_count=0)
        return changes

    def _collect(
        self, session: Session, before: Snapshot | None, changes: Changes, writes: Writes
    ) -> Snapshot:
        """Adds what has changed in the session to `changes` and `writes`."""
        view = session.view
        if self._unsaved_size > MAX_UNSAVED:
            view.last_seq -= len(session.new_events)
            session.new_events, session.new_blobs = [], {}
        paths = set()
        for event in session.new_events:
            changes.events.append((session, event))
            row: tuple[Any, ...] = (session.id, event.seq, event.type, event.model_dump_json())
            writes["events", *row[:2]] = (_ADD_EVENT, (int(self.clock() * 1e6), *row))
            for touch in event.files if isinstance(event, ToolResult) else ():
                row = (session.id, touch.path, event.seq, event.at, touch.operation)
                writes["touches", *row[:3]] = ("REPLACE INTO touches VALUES (?, ?, ?, ?, ?)", row)
                paths.add(touch.path)
            if isinstance(event, ToolResult) and (attached := session.new_attachments.get(event.seq)):
                writes |= _attachment_writes(session.id, event.seq, attached)
        known = "SELECT 1 FROM touches WHERE session = ? AND path = ? LIMIT 1"
        view.files_touched += sum(
            not self._db.execute(known, (session.id, path)).fetchone() for path in paths
        )
        for blob, text in session.new_blobs.items():
            writes["blobs", session.id, blob] = (
                "INSERT OR IGNORE INTO blobs VALUES (?, ?, ?)",
                (session.id, blob, text),
            )
        for card_id, approval in session.approvals.items():
            if before is None or approval is not before.approvals.get(card_id):
                changes.cards.append(approval)
                row = (card_id, session.id, approval.wait.key, approval.closed_at, approval.model_dump_json())
                writes["cards", card_id] = ("REPLACE INTO cards VALUES (?, ?, ?, ?, ?)", row)
        session.refresh_view()
        after = session.snapshot()
        if after != before:
            changes.sessions.append(session)
            row = (
                session.wanted_at,
                session.is_current,
                after.view,
                after.private,
                after.lifecycle.model_dump_json(),
            )
            writes["sessions", session.id] = (
                "REPLACE INTO sessions VALUES (?, ?, ?, ?, ?, ?)",
                (session.id, *row),
            )
        return after

    def _save(self, writes: Writes, durable: bool) -> None:
        pending = {key: write for key, write in self._unsaved.items() if key not in writes} | writes
        try:
            with self._db:
                for statement, values in pending.values():
                    self._db.execute(statement, values)
        except sqlite3.Error as error:
            problem = (
                f"Pulse cannot write its journal ({error}). Check that the disk has space and is writable"
            )
            if durable:
                raise PulseError("busy", f"Nothing was changed. {problem}") from error
            self._unsaved, self.problem = pending, problem
            self._unsaved_size = sum(
                len(value) for _, row in pending.values() for value in row if type(value) in (str, bytes)
            )
        else:
            self._unsaved, self._unsaved_size, self.problem = {}, 0, ""

    def retry(self) -> None:
        """Tries again to save what the journal could not take."""
        if self._unsaved:
            self._save({}, durable=False)
            for listener in [] if self.problem else self.listeners:
                listener(Changes(sessions=self.listed()))
