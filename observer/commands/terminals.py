"""Commands that open a terminal, watch its screen and type in it."""

import asyncio
import contextlib
import os
import uuid
from collections.abc import Callable

from observer.agents.registry import Agents
from observer.commands.dispatch import Deferred, Sender
from observer.journal.store import Store
from observer.system.tasks import Tasks
from observer.workers.manager import Workers, find_program
from observer.workers.terminal import OpenedTerminal, Terminal, TerminalRequest
from relay.protocol import commands, results
from relay.protocol.errors import PulseError
from relay.protocol.state import Screen

WATCH_SECONDS = 30
FRAME_SECONDS = 0.12


class TerminalCommands:
    def __init__(self, store: Store, agents: Agents, workers: Workers, tasks: Tasks) -> None:
        self._store = store
        self._agents = agents
        self._workers = workers
        self._tasks = tasks
        self._watched_until: dict[str, float] = {}
        self.screens: dict[str, Screen] = {}
        """Those that a device is watching."""
        self.on_change: Callable[[], None] = lambda: None

    async def open(self, request: TerminalRequest) -> OpenedTerminal:
        name = request.argv[0]
        path = os.path.join(request.cwd, name) if "/" in name else name
        program = await asyncio.to_thread(find_program, path, name, request.environment)
        adapter = self._agents.claude if os.path.basename(name) == "claude" else self._agents.program
        with self._store.transaction():
            self._workers.check_room()
            session = self._store.create(str(uuid.uuid4()), adapter.name, request.cwd)
            adapter.open_terminal(session, request, program)
            assert session.private.worker
            folder = self._workers.folder_of(session.private.worker)
        await adapter.controller(session).refresh()
        return OpenedTerminal(session=session.id, folder=str(folder))

    async def watch(self, command: commands.WatchScreen, _: Sender) -> Screen:
        terminal = self._agents.controller(self._store.get(command.session)).terminal
        screen = (await terminal.snapshot()).screen
        if command.session not in self._watched_until:
            self._tasks.start(self._mirror(command.session, terminal))
        self._watched_until[command.session] = self._store.clock() + WATCH_SECONDS
        return screen

    async def _mirror(self, session_id: str, terminal: Terminal) -> None:
        try:
            with contextlib.suppress(PulseError):
                while self._store.clock() < self._watched_until[session_id]:
                    if (screen := (await terminal.snapshot()).screen) != self.screens.get(session_id):
                        self.screens[session_id] = screen
                        self.on_change()
                    await asyncio.sleep(FRAME_SECONDS)
        finally:
            del self._watched_until[session_id]
            self.screens.pop(session_id, None)
            self.on_change()

    def press(self, command: commands.Keys, sender: Sender) -> Deferred:
        session = self._store.get(command.session)
        sender.check_not_before(session.lifecycle.stopped_at, self._store.clock())
        terminal = self._agents.controller(session).terminal

        async def press() -> results.Done:
            await terminal.press(command.data)
            return results.Done()

        return Deferred(press, results.Done())
