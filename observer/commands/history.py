"""Commands that read sessions and their events."""

import asyncio
from functools import partial

from observer.commands.dispatch import Sender
from observer.commands.downloads import Downloads
from observer.commands.recent_diffs import PREFIX, RecentDiffs
from observer.devices.keyring import Keyring
from observer.journal.history import CHUNK_CHARACTERS, chunk_of
from observer.journal.outputs import describe_long_outputs, drop_long_outputs
from observer.journal.store import Store
from observer.system.tasks import run_query
from relay.protocol import commands, packing, results, state
from relay.protocol.cards import Card
from relay.protocol.events import Event

# What a card or a stop may have to wait behind: under half a second at 50 kB/s.
PACKED_PAGE_BYTES = 16_000


def _shortened(events: list[Event], keeps_start: bool) -> list[Event]:
    while len(events) > 1:
        if len(packing.pack(results.Page(events=events).model_dump_json().encode())) <= PACKED_PAGE_BYTES:
            break
        half = len(events) // 2
        events = events[:half] if keeps_start else events[-half:]
    return events


class HistoryCommands:
    def __init__(self, store: Store, diffs: RecentDiffs, keyring: Keyring) -> None:
        self._keyring = keyring
        self._diffs = diffs
        self._store = store
        self._history = store.history
        self._downloads = Downloads[str](CHUNK_CHARACTERS)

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

    async def events(self, command: commands.History, sender: Sender) -> results.Page:
        session = self._store.get(command.session)
        if command.after is not None:
            page = await asyncio.to_thread(self._history.after, session.id, command.after, command.limit)
        else:
            end = session.view.last_seq + 1 if command.before is None else command.before
            page = await asyncio.to_thread(self._history.before, session.id, end, command.limit)
        if command.brief:
            describe_long_outputs(page)
        elif sender.packed:
            drop_long_outputs(page)
        if sender.packed:
            page = await asyncio.to_thread(_shortened, page, command.after is not None)
        return results.Page(events=page)

    async def search(self, command: commands.Search, _: Sender) -> results.Found:
        session = self._store.get(command.session)
        return await run_query(self._history.search, session.id, command.query)

    async def blob(self, command: commands.ReadBlob, sender: Sender) -> results.Chunk:
        session = self._store.get(command.session)
        if command.blob.startswith(PREFIX):
            return chunk_of(self._diffs.get(session.id, sender.device, command.blob), command.offset)
        read = partial(asyncio.to_thread, self._history.whole_blob, session.id, command.blob)
        return chunk_of(await self._downloads.content(command, sender, read), command.offset)
