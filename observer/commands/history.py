"""Commands that read sessions and their events."""

import asyncio

from observer.commands.dispatch import Sender
from observer.commands.recent_diffs import PREFIX, RecentDiffs
from observer.devices.keyring import Keyring
from observer.journal.history import chunk_of
from observer.journal.store import Store
from observer.system.tasks import run_query
from observer.system.text import one_line, without_escapes
from relay.protocol import commands, results, state
from relay.protocol.base import Text
from relay.protocol.cards import Card
from relay.protocol.events import ToolResult

BRIEF = 160


def _in_brief(result: ToolResult) -> Text:
    """One line in place of a long output. The journal knows the blob `output:SEQ`."""
    output, lines = result.output, without_escapes(result.output.text).strip().split("\n")
    if output.size <= BRIEF:
        return output
    words = f"{one_line(lines[0], 60)} … {len(lines)} lines … {one_line(lines[-1], 60)}"
    text = f"{one_line(lines[0], 120)} …" if output.blob or len(lines) < 3 else words
    return Text(text=text, size=output.size, blob=output.blob or f"output:{result.seq}")


class HistoryCommands:
    def __init__(self, store: Store, diffs: RecentDiffs, keyring: Keyring) -> None:
        self._keyring = keyring
        self._diffs = diffs
        self._store = store
        self._history = store.history

    async def sessions(self, _: commands.ListSessions, __: Sender) -> results.SessionList:
        return results.SessionList(sessions=[session.view for session in self._store.listed()])

    async def session(self, command: commands.GetSession, _: Sender) -> state.Session:
        return self._store.get(command.session).view

    async def card(self, command: commands.GetCard, _: Sender) -> Card:
        return self._store.card(command.card).card

    async def audit(self, command: commands.GetAudit, _: Sender) -> results.Audit:
        page = await run_query(self._history.audit, command.before)
        self._keyring.keys.annotate(page.entries)
        return page

    async def events(self, command: commands.History, _: Sender) -> results.Page:
        session = self._store.get(command.session)
        if command.after is not None:
            page = await asyncio.to_thread(self._history.after, session.id, command.after, command.limit)
        else:
            end = session.view.last_seq + 1 if command.before is None else command.before
            page = await asyncio.to_thread(self._history.before, session.id, end, command.limit)
        for event in page if command.brief else ():
            if isinstance(event, ToolResult):
                event.output = _in_brief(event)
        return results.Page(events=page)

    async def search(self, command: commands.Search, _: Sender) -> results.Found:
        session = self._store.get(command.session)
        return await run_query(self._history.search, session.id, command.query)

    async def blob(self, command: commands.ReadBlob, sender: Sender) -> results.Chunk:
        session = self._store.get(command.session)
        if command.blob.startswith(PREFIX):
            return chunk_of(self._diffs.get(session.id, sender.device, command.blob), command.offset)
        return chunk_of(
            await asyncio.to_thread(self._history.whole_blob, session.id, command.blob), command.offset
        )
