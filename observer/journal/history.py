"""Reads events and decisions from the journal. Every method blocks, so the observer calls them in threads."""

import contextlib
import json
import logging
import sqlite3
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from observer.journal.search import search
from observer.model.private import net_operation
from relay.protocol.errors import PulseError
from relay.protocol.events import Event, Notice
from relay.protocol.results import Audit, AuditEntry, Chunk, FileHeat, Found, Moment
from relay.protocol.state import Usage

log = logging.getLogger(__name__)

# Sealed and in base64, either still fits one frame.
PAGE_BYTES = 400_000
CHUNK_CHARACTERS = 60_000
MAX_FILES = 1000
MAX_EDITS = 200
AUDIT_PAGE = 100
STREAM_PAGE = 200
MAX_NOTE = 500
_EVENT: TypeAdapter[Event] = TypeAdapter(Event)


def _page(rows: Iterable[tuple[int, str]]) -> list[Event]:
    """As many as fit. A row that cannot be read becomes a notice, so that the numbers have no gap."""
    page: list[Event] = []
    size = 0
    for seq, body in rows:
        size += len(body.encode())
        if page and size > PAGE_BYTES:
            break
        try:
            page.append(_EVENT.validate_json(body))
        except ValidationError:
            log.exception("event %d is unreadable", seq)
            page.append(Notice(seq=seq, level="error", text="This event is damaged in the journal."))
    return page


def chunk_of(text: str, offset: int) -> Chunk:
    end = offset + CHUNK_CHARACTERS
    return Chunk(text=text[offset:end], next=end if end < len(text) else None)


class History:
    def __init__(self, journal: Path) -> None:
        self._uri = f"{journal.as_uri()}?mode=ro"
        self._connections: dict[int, sqlite3.Connection] = {}

    @property
    def _db(self) -> sqlite3.Connection:
        """Each thread has its own."""
        if (thread := threading.get_ident()) not in self._connections:
            self._connections[thread] = sqlite3.connect(self._uri, uri=True, check_same_thread=False)
        return self._connections[thread]

    def after(self, session: str, seq: int, limit: int) -> list[Event]:
        query = "SELECT seq, body FROM events WHERE session = ? AND seq > ? ORDER BY seq LIMIT ?"
        return _page(self._db.execute(query, (session, seq, limit)))

    def before(self, session: str, seq: int, limit: int) -> list[Event]:
        query = "SELECT seq, body FROM events WHERE session = ? AND seq < ? ORDER BY seq DESC LIMIT ?"
        return _page(self._db.execute(query, (session, seq, limit)))[::-1]

    def last_position(self) -> int:
        return int(self._db.execute("SELECT coalesce(max(rowid), 0) FROM events").fetchone()[0])

    def since(self, position: int, only: str | None) -> list[tuple[int, str, Event | None]]:
        """The next events of all sessions, each with its position. Those that are not wanted are None."""
        query = """
            SELECT rowid, session, seq, iif(coalesce(?, session) = session AND session NOT IN deleted, body, NULL)
            FROM events WHERE rowid > ? ORDER BY rowid LIMIT ?
        """
        return [
            (place, session, body and _page([(seq, body)])[0])
            for place, session, seq, body in self._db.execute(query, (only, position, STREAM_PAGE))
        ]

    def ids(self, table: Literal["sessions", "cards"], start: str) -> list[str]:
        query = f"SELECT id FROM {table} WHERE id >= ?1 AND id < ?1 || char(127) ORDER BY id LIMIT 10"
        return [name for (name,) in self._db.execute(query, (start,))]

    def last_reply(self, session: str) -> str:
        """All that the agent itself has said last in its latest task, with no call or message in between."""
        query = """
            SELECT type, body FROM events WHERE session = ? AND type IN ('text', 'tool_call', 'mail', 'turn_end')
            AND json_valid(body) AND json_extract(body, '$.subagent') IS NULL ORDER BY seq DESC
        """
        replies: dict[str, list[str]] = {}
        endings = 0
        with contextlib.closing(self._db.execute(query, (session,))) as rows:
            for kind, body in rows:
                endings += kind == "turn_end"
                if kind == "text":
                    event = json.loads(body)
                    replies.setdefault(event["id"], []).append(event["text"])
                elif replies or endings > 1:
                    break
        return "\n\n".join("".join(reversed(pieces)) for pieces in reversed(replies.values()))

    def search(self, session: str, words: str) -> Found:
        hits = search(self._db, session, words)
        events = _page((hit.seq, hit.body) for hit in hits)
        return Found(events=events[::-1], excerpts=[hit.excerpt for hit in hits[: len(events)]][::-1])

    def whole_blob(self, session: str, blob: str) -> str:
        kind, _, seq = blob.partition(":")
        if kind in ("output", "mail") and seq.isdecimal():
            for event in self.after(session, min(int(seq), 2**53) - 1, 1):
                if event.type == "mail":
                    return event.text
                return event.output.text if event.type == "tool_result" else ""
        row = self._db.execute(
            "SELECT text FROM blobs WHERE session = ? AND id = ?", (session, blob)
        ).fetchone()
        if row is None:
            raise PulseError("not_found", "That text is no longer in the journal")
        return str(row[0])

    def touched(self, session: str) -> set[str]:
        return {
            path
            for (path,) in self._db.execute("SELECT DISTINCT path FROM touches WHERE session = ?", (session,))
        }

    def reached(self, session: str) -> set[str]:
        """The files that it touched, and those to which links led at that moment."""
        query = "SELECT path FROM link_targets WHERE session = ?"
        return self.touched(session) | {path for (path,) in self._db.execute(query, (session,))}

    def image(self, session: str, image: str) -> tuple[bytes, str | None]:
        """With the file that it was read from."""
        query = "SELECT content, source FROM images WHERE session = ? AND id = ?"
        for content, source in self._db.execute(query, (session, image)).fetchall():
            return content, source
        raise PulseError("not_found", "That image is no longer kept")

    def sessions(self) -> set[str]:
        return {name for (name,) in self._db.execute("SELECT id FROM sessions")}

    def names(self) -> dict[str, str]:
        """The titles that the user gave, by session."""
        query = """
            SELECT id, json_extract(view, '$.title') FROM sessions
            WHERE json_valid(view) AND json_valid(private) AND json_extract(private, '$.title_source') = 'user'
        """
        return dict(self._db.execute(query))

    def time_of(self, session: str, seq: int) -> float:
        return next((event.at for event in self.before(session, seq + 1, 1)), 0)

    def edits(self, session: str, path: str | None) -> list[tuple[str, str]]:
        """The path and hunks of the latest edit calls that succeeded, oldest first."""
        query = """
            SELECT body FROM events WHERE session = ?1 AND type = 'tool_call' AND json_valid(body)
            AND json_extract(body, '$.kind') = 'edit' AND (?2 IS NULL OR json_extract(body, '$.preview.path') = ?2)
            AND json_extract(body, '$.id') IN (
                SELECT json_extract(body, '$.id') FROM touches JOIN events USING (session, seq)
                WHERE session = ?1 AND (?2 IS NULL OR path = ?2)
            ) ORDER BY seq DESC LIMIT ?3
        """
        previews = [
            json.loads(body)["preview"] for (body,) in self._db.execute(query, (session, path, MAX_EDITS))
        ]
        return [
            (preview["path"] or "", self.whole_blob(session, body["blob"]) if body["blob"] else body["text"])
            for preview in reversed(previews)
            for body in [preview["body"]]
        ]

    def usage_at(self, session: str, seq: int) -> Usage:
        query = """
            SELECT seq, body FROM events INDEXED BY usage_events
            WHERE session = ? AND type = 'usage' AND seq <= ? ORDER BY seq DESC LIMIT 1
        """
        found = _page(self._db.execute(query, (session, seq)))
        return next((event.usage for event in found if event.type == "usage"), Usage())

    def moment(self, session: str, seq: int) -> Moment:
        files: dict[str, FileHeat] = {}
        query = "SELECT path, at, operation FROM touches WHERE session = ? AND seq <= ? ORDER BY path, seq"
        for path, at, operation in self._db.execute(query, (session, seq)):
            heat = files.get(path) or FileHeat(path=path, operation=operation, count=0, last_at=at)
            heat.operation = net_operation(heat.operation, operation)
            heat.count += 1
            heat.last_at = at
            files[path] = heat
        return Moment(
            seq=seq,
            at=self.time_of(session, seq),
            usage=self.usage_at(session, seq),
            files=sorted(files.values(), key=lambda heat: -heat.last_at)[:MAX_FILES],
        )

    def audit(self, before: int | None) -> Audit:
        """A card is written anew when it ends, so row order is the order of decisions."""
        query = """
            SELECT rowid, closed_at, json_remove(body, '$.input', '$.card.preview') FROM cards
            WHERE rowid < ? AND +closed_at IS NOT NULL AND json_valid(body) ORDER BY rowid DESC LIMIT ?
        """
        rows = self._db.execute(query, (2**62 if before is None else before, AUDIT_PAGE)).fetchall()
        entries = []
        for number, at, body in rows:
            try:
                stored = json.loads(body)
                card = stored["card"]
                own = {
                    "at": at,
                    "card": card["id"],
                    "outcome": card["status"],
                    "note": card["note"][:MAX_NOTE],
                }
                entries.append(AuditEntry.model_validate(stored | card | own))
            except (ValidationError, KeyError, TypeError):
                log.exception("the card in row %d is unreadable", number)
        return Audit(entries=entries, next=rows[-1][0] if len(rows) == AUDIT_PAGE else None)
