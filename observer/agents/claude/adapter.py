"""Claude Code: sessions that the user starts, headless ones, and those in a terminal of Pulse's."""

import asyncio
from functools import cached_property

from observer.agents.adapter import Adapter
from observer.agents.claude import command_line, desk, processes, transcript
from observer.agents.claude.controller import ClaudeController
from observer.agents.claude.hooks import HookRouter
from observer.agents.claude.past import Past
from observer.agents.claude.quota import QuotaWatcher
from observer.agents.claude.state import ClaudeState
from observer.model import lifecycle as life
from observer.model.session import Session
from observer.system.paths import claude_folder, claude_state_file
from observer.workers import terminal
from observer.workers.manager import find_program
from relay.protocol.results import PastSession
from relay.protocol.state import Capabilities

_NAMES_A_SESSION = ("-c", "-r", "--continue", "--resume", "--session-id", "--from-pr", "--teleport")


class ClaudeAdapter(Adapter[ClaudeController]):
    name = "claude"
    label = "Claude Code"
    _unhooked: frozenset[str] = frozenset()
    _watched_since = 0.0

    @cached_property
    def hooks(self) -> HookRouter:
        return HookRouter(self)

    def create_controller(self, session: Session) -> ClaudeController:
        return ClaudeController(self, session)

    def check_installed(self, environment: dict[str, str]) -> None:
        find_program("claude", self.label, environment)

    def task_capabilities(self) -> Capabilities:
        return command_line.capabilities(self.store)

    def open_headless(self, session: Session) -> None:
        session.apply(life.Opened("headless"))
        session.view.capabilities = command_line.capabilities(self.store)

    def open_terminal(self, session: Session, request: terminal.TerminalRequest, program: str) -> None:
        arguments = request.argv[1:]
        if not any(word.partition("=")[0] in _NAMES_A_SESSION for word in arguments):
            arguments = ["--session-id", session.id, *arguments]
        terminal.plan(self.workers, session, request, [program, *arguments])
        session.view.capabilities = desk.capabilities(session)

    def started(self, environment: dict[str, str]) -> bool:
        return self.store.find(environment.get("CLAUDE_CODE_SESSION_ID", "")) is not None

    @cached_property
    def _past(self) -> Past:
        return Past(self)

    async def past(self) -> list[PastSession]:
        return await self._past.sessions()

    async def open_past(self, session_id: str) -> Session | None:
        return await self._past.open(session_id)

    def trusted_folders(self) -> list[str]:
        projects = transcript.UserState.read(claude_state_file()).projects
        return [folder for folder, project in projects.items() if project.hasTrustDialogAccepted]

    async def run(self) -> None:
        self.tasks.start(self._past.read_missed_turns())
        await QuotaWatcher(self.store, self.workers).run()

    async def tell_desks(self, words: str) -> None:
        for listing in await asyncio.to_thread(processes.listings, claude_folder()):
            await asyncio.to_thread(processes.tell_terminal, listing.pid, words, in_tui=True)

    async def warnings(self) -> list[str]:
        """Names the sessions that have set to work since the observer started, yet fire no hooks."""
        listings, now = await asyncio.to_thread(processes.listings, claude_folder()), self.store.clock()
        self._watched_since = self._watched_since or now
        live = self.store.live()
        unheard = {
            each.id for each in live if each.agent == self.name and each.adapter_state(ClaudeState).unheard
        }
        ours = {process.pid for session in live for process in session.lifecycle.processes}
        unhooked = {
            found.sessionId: found.cwd
            for found in listings
            if found.sessionId in unheard or (found.pid not in ours and not self.store.find(found.sessionId))
            if found.sessionId in self._unhooked
            or (
                found.status in ("busy", "waiting")
                and self._watched_since < found.statusUpdatedAt / 1000 < now - 2
            )
        }
        self._unhooked = frozenset(unhooked)
        return [
            f"Claude Code is working in {cwd} without Pulse's hooks, so nothing there is watched or held. "
            "Look for `disableAllHooks` in that project's settings."
            for cwd in unhooked.values()
        ]
