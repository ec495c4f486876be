"""Decides when to look for the processes that agents start: often as a command begins, and then ever less."""

import asyncio
import time

from observer.journal.store import Changes, Store
from observer.model.session import Session
from observer.system.lineage import Lineage
from observer.system.processes import ProcessId
from observer.system.tasks import wait_for_event

# A shell that only starts a background job lives for a few milliseconds.
SHORTEST_PAUSE = 0.002
# For this long after a command was let through, the looks do not wait for the event loop.
BURST_SECONDS = 0.3
LONGEST_PAUSE = 2
# After that, the pause is this share of the time since the newest command was let through.
PAUSE_SHARE = 0.03


def _cleared_commands(session: Session) -> set[tuple[str, str]]:
    """The command calls that are open and wait for no card."""
    held = {approval.card.call for approval in session.open_cards if approval.card.status != "sent"}
    calls = session.private.calls if session.lifecycle.live else {}
    return {(session.id, name) for name, call in calls.items() if call.is_command and name not in held}


class CommandWatch:
    def __init__(self, store: Store, lineage: Lineage, desk_agent: str) -> None:
        """`desk_agent` has a process for each session at the desk. Other agents' sessions share a service."""
        self._store = store
        self._lineage = lineage
        self._desk_agent = desk_agent
        self._commands: set[tuple[str, str]] = set()
        self._began_at = 0.0
        self._began = asyncio.Event()
        self._on_commit(Changes(sessions=store.live()))
        store.listeners.append(self._on_commit)

    def _on_commit(self, changes: Changes) -> None:
        known, changed = self._commands, {session.id for session in changes.sessions}
        kept = {command for command in known if command[0] not in changed}
        self._commands = kept.union(*map(_cleared_commands, changes.sessions))
        if self._commands - known:
            self._began_at = time.monotonic()
        # The end of a call gets a look too, while its shell's pid still stands for that shell.
        if self._commands != known:
            self._began.set()

    def _agents(self) -> dict[ProcessId, str]:
        return {
            process.id: session.id
            for session in self._store.live()
            for process in session.lifecycle.processes
            if process.id and (process.in_worker or session.agent == self._desk_agent)
        }

    def _look(self, agents: dict[ProcessId, str], saves: bool) -> None:
        self._lineage.look(agents)
        while self._commands and time.monotonic() - self._began_at < BURST_SECONDS:
            time.sleep(SHORTEST_PAUSE)
            self._lineage.look(agents)
        if saves:
            self._lineage.save()

    async def run(self) -> None:
        before: dict[ProcessId, str] = {}
        saved_at = 0.0
        while True:
            self._began.clear()
            agents, now = self._agents(), time.monotonic()
            if agents or before:
                saves = not agents or now - saved_at >= LONGEST_PAUSE
                saved_at = now if saves else saved_at
                await asyncio.to_thread(self._look, agents, saves)
            before = agents
            pause = (time.monotonic() - self._began_at) * PAUSE_SHARE if self._commands else LONGEST_PAUSE
            await wait_for_event(self._began, min(max(pause, SHORTEST_PAUSE), LONGEST_PAUSE))
