"""`GET /api/events`: a snapshot, and then every change, as server-sent events.

A stream holds names, not messages, so a reader that is slow or has stopped costs no memory.
"""

import asyncio
import contextlib
from dataclasses import replace

from aiohttp import web
from pydantic import Field

from observer.commands import short_ids
from observer.daemon.api import Request, Route
from observer.journal.store import Changes, Store
from observer.journal.watch import watching
from observer.model.session import Session
from observer.system.tasks import wait_for_event
from relay.protocol import events, state
from relay.protocol.base import Id, Model
from relay.protocol.cards import Card
from relay.protocol.errors import PulseError

HEARTBEAT_SECONDS = 15
# A reader that has fallen this many cards behind gets a new snapshot in their place.
MAX_BEHIND = 1000


class Follow(Model):
    session: Id | None = None
    """Only this one, with the cards of the agents that it has asked."""
    cursor: int | None = Field(default=None, ge=0, lt=2**63)
    """The last `id` received, which `Last-Event-ID` can also give. 0 is the start, and none is now."""


class Snapshot(Model):
    sessions: list[state.Session]
    cards: list[Card]
    """The open ones."""


class SessionEvent(Model):
    session: Id
    event: events.Event


class Removed(Model):
    """The session was deleted, or is no longer among those listed."""

    session: Id


MESSAGES: dict[str, type[Model]] = {
    "snapshot": Snapshot,
    "event": SessionEvent,
    "session": state.Session,
    "card": Card,
    "removed": Removed,
}


def _message(kind: str, data: Model, cursor: int | None = None) -> str:
    return (
        f"event: {kind}\n" + f"id: {cursor}\n" * (cursor is not None) + f"data: {data.model_dump_json()}\n\n"
    )


class _Stream:
    def __init__(self, store: Store, only: str | None, cursor: int | None) -> None:
        self._store, self._only = store, only
        end = store.history.last_position()
        self._cursor = end if cursor is None else min(cursor, end)
        self._announced: set[str] = set()
        self._sessions: set[str] = set()
        self._cards: dict[str, None] | None = None
        """Those that changed, in order. None while a snapshot is due."""

    def _followed(self) -> list[Session]:
        if self._only is None:
            return self._store.listed()
        return [session] if (session := self._store.find(self._only)) else []

    def _shows(self, card: Card) -> bool:
        """A session also waits on the cards of the agents that it has asked."""
        if self._only in (None, card.session):
            return True
        owner = self._store.find(card.session)
        return bool(owner and any(asker.id == self._only for asker in self._store.askers(owner)))

    def note(self, changes: Changes) -> bool:
        """Returns whether there may be something to send."""
        self._sessions |= {session.id for session in changes.sessions if self._only in (None, session.id)}
        if self._cards is not None:
            self._cards |= {a.card.id: None for a in changes.cards if self._shows(a.card)}
            self._cards = self._cards if len(self._cards) <= MAX_BEHIND else None
        # A commit that deletes a session names none.
        return bool(self._sessions or changes.cards) or not changes.sessions

    def snapshot(self) -> str:
        """Empty unless one is due."""
        if self._cards is not None:
            return ""
        sessions = self._followed()
        self._announced, self._sessions, self._cards = {session.id for session in sessions}, set(), {}
        cards = [each.card for each in self._store.open_cards() if self._shows(each.card)]
        views = [session.view for session in sessions]
        return _message("snapshot", Snapshot(sessions=views, cards=cards), self._cursor)

    def states(self) -> str:
        sessions = {session.id: session for session in self._followed()}
        due = [
            each for name, each in sessions.items() if name in self._sessions or name not in self._announced
        ]
        messages = [_message("session", session.view) for session in due]
        for card in self._cards or ():
            with contextlib.suppress(PulseError):
                messages.append(_message("card", self._store.card(card).card))
        messages += [_message("removed", Removed(session=name)) for name in self._announced - sessions.keys()]
        self._announced, self._sessions, self._cards = set(sessions), set(), {}
        return "".join(messages)

    def read_events(self) -> str | None:
        """It blocks. None at the journal's end."""
        if not (page := self._store.history.since(self._cursor, self._only)):
            return None
        self._cursor = page[-1][0]
        return "".join(
            _message("event", SessionEvent(session=session, event=event), position)
            for position, session, event in page
            if event
        )


class EventStreams:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.routes = [Route("GET", "/api/events", self._follow, agents_may_call=True, takes=Follow)]

    async def _follow(self, request: Request) -> web.StreamResponse:
        """Follows sessions, cards and events."""
        http = request.http
        resumed = {"cursor": last} if (last := http.headers.get("Last-Event-ID")) else {}
        given = replace(request, body=dict(http.query) | resumed).read(Follow)
        only = given.session and short_ids.session(self._store, given.session).id
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(http)
        stream = _Stream(self._store, only, given.cursor)
        with watching(self._store, stream.note) as changed, contextlib.suppress(ConnectionError):
            while True:
                changed.clear()
                # The states are read first and sent last, so that none comes before an event that it counts.
                snapshot, states = stream.snapshot(), stream.states()
                await response.write(snapshot.encode())
                while (page := await asyncio.to_thread(stream.read_events)) is not None:
                    await response.write(page.encode())
                await response.write(states.encode())
                await wait_for_event(changed, HEARTBEAT_SECONDS)
                if not changed.is_set():
                    await response.write(b":\n\n")
        return response
