"""Finds words in a session as its reader sees it: replies joined, long texts whole, and no colour codes."""

import json
import re
import sqlite3
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, islice
from typing import Any

from observer.system.text import without_escapes
from relay.protocol.results import Excerpt

MAX_HITS = 50
BEFORE, AFTER = 40, 120
# Markdown's marks may stand between two words that a reader sees side by side. The app has the same pattern.
_GAP = r"[*_`]*\s[\s*_`]*"
_PIECES = """
    SELECT seq, json_extract(body, '$.id'), json_extract(body, '$.text') FROM events
    WHERE session = ? AND type = 'text' AND json_valid(body) ORDER BY seq
"""
_OTHERS = """
    SELECT seq, body FROM events
    WHERE session = ? AND type NOT IN ('text', 'usage') AND json_valid(body) ORDER BY seq DESC
"""


@dataclass(frozen=True)
class Hit:
    seq: int
    body: str
    excerpt: Excerpt


def _excerpt(found: re.Match[str]) -> Excerpt:
    text, (start, end) = found.string, found.span()
    before = "…" * (start > BEFORE) + text[max(start - BEFORE, 0) : start]
    return Excerpt(before=before, match=found[0][: 4 * AFTER], after=text[end : end + AFTER])


def _row_of(event: dict[str, Any]) -> object:
    """Several events make one row: a call with its decision and its result, or a message with its receipts."""
    return event.get("call") or event.get("message") or event.get("id") or event["seq"]


class _Search:
    def __init__(self, db: sqlite3.Connection, session: str, words: list[str]) -> None:
        self._db, self._session = db, session
        self._pattern = re.compile(_GAP.join(map(re.escape, words)), re.IGNORECASE)
        # Looking for one word first is many times faster than the pattern.
        self._longest = max(words, key=len).casefold()

    def _find(self, text: str) -> re.Match[str] | None:
        return self._pattern.search(text) if self._longest in text.casefold() else None

    def in_replies(self) -> Iterator[Hit]:
        """A hit is the piece in which the match ends, so all of it is shown with that piece."""
        replies: dict[str, list[tuple[int, str]]] = {}
        for seq, reply, piece in self._db.execute(_PIECES, (self._session,)):
            replies.setdefault(reply, []).append((seq, str(piece)))
        for pieces in reversed(replies.values()):
            if found := self._find("".join(piece for _, piece in pieces)):
                ends = list(accumulate(len(piece) for _, piece in pieces))
                seq = pieces[bisect_left(ends, found.end())][0]
                query = "SELECT body FROM events WHERE session = ? AND seq = ?"
                for (body,) in self._db.execute(query, (self._session, seq)):
                    yield Hit(seq, body, _excerpt(found))

    def _texts(self, value: dict[str, Any]) -> Iterator[str]:
        """What a person reads in an event, as against its ids and field names."""
        if blob := value.get("blob"):
            query = "SELECT text FROM blobs WHERE session = ? AND id = ?"
            yield from (text for (text,) in self._db.execute(query, (self._session, blob)))
        for name in ("text", "summary", "note", "detail", "preview", "body", "output"):
            match value.get(name):
                case dict(inner):
                    yield from self._texts(inner)
                case str(text):
                    yield text

    def in_others(self) -> Iterator[Hit]:
        as_stored, listed = json.dumps(self._longest, ensure_ascii=False)[1:-1], set()
        for seq, body in self._db.execute(_OTHERS, (self._session,)):
            if as_stored in body.casefold() or '"blob":"' in body or "\\u001b" in body:
                event = json.loads(body)
                matches = (self._find(without_escapes(text)) for text in self._texts(event))
                if _row_of(event) not in listed and (found := next(filter(None, matches), None)):
                    listed.add(_row_of(event))
                    yield Hit(seq, body, _excerpt(found))


def search(db: sqlite3.Connection, session: str, query: str) -> list[Hit]:
    """Newest first."""
    if not query.split():
        return []
    looking = _Search(db, session, query.split())
    hits = [*islice(looking.in_replies(), MAX_HITS), *islice(looking.in_others(), MAX_HITS)]
    return sorted(hits, key=lambda hit: -hit.seq)[:MAX_HITS]
