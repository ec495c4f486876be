"""The local routes for what only the desk may do: allow a folder, and run a session in a terminal."""

import asyncio

from observer.commands import short_ids
from observer.commands.handover import HandoverCommands, ResumeCommand, ResumeQuestion, ResumeRequest
from observer.commands.sessions import SessionCommands
from observer.commands.terminals import TerminalCommands
from observer.daemon.api import Request, Route
from observer.journal.store import Store
from observer.system.tasks import Tasks
from observer.workers.terminal import OpenedTerminal, TerminalRequest
from relay.protocol.base import Model


class FolderChange(Model):
    add: list[str] = []
    remove: list[str] = []


class Folders(Model):
    allowed: list[str]
    used: list[str]


class DeskApi:
    def __init__(
        self,
        store: Store,
        tasks: Tasks,
        sessions: SessionCommands,
        terminals: TerminalCommands,
        handovers: HandoverCommands,
    ) -> None:
        self._store, self._tasks, self._sessions = store, tasks, sessions
        self._terminals, self._handovers = terminals, handovers
        self.routes = [
            Route("POST", "/api/folders", self._folders, takes=FolderChange),
            Route("POST", "/api/terminal", self._terminal, takes=TerminalRequest),
            Route("POST", "/api/resume", self._resume, takes=ResumeRequest),
        ]

    async def _folders(self, request: Request) -> Folders:
        """Changes and lists the folders in which a device may start a session."""
        change, store = request.read(FolderChange), self._store
        if change.add or change.remove:
            with store.transaction():
                store.prefer(folders=sorted({*store.preferences.folders, *change.add} - {*change.remove}))
        return Folders(allowed=store.preferences.folders, used=await self._sessions.used_folders())

    async def _terminal(self, request: Request) -> OpenedTerminal:
        """Runs a program in a terminal worker."""
        return await self._terminals.open(request.read(TerminalRequest))

    async def _resume(self, request: Request) -> ResumeQuestion | ResumeCommand | OpenedTerminal:
        """Moves a session to the caller's terminal."""
        given = request.read(ResumeRequest)
        given.session = short_ids.expand(self._store, "session", given.session)
        # It carries on if the caller hangs up, so that a session is not left half way.
        return await asyncio.shield(self._tasks.start(self._handovers.resume(given, request.pid)))
