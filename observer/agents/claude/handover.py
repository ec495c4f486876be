"""Claude Code's part in moving a conversation to another process. `--resume` takes no lock, so Pulse must look."""

import asyncio
import contextlib
from collections.abc import Callable

from observer.agents.adapter import Controller, DeskStart
from observer.agents.claude import desk, login, modes, processes
from observer.agents.claude.command_line import flags_for
from observer.agents.claude.headless import ClaudeCodec
from observer.agents.claude.processes import Listing
from observer.agents.claude.prompt_box import draft_in, mode_in
from observer.agents.claude.state import ClaudeState, conversation_of, twins_of
from observer.workers import terminal
from relay.protocol.errors import PulseError
from relay.protocol.state import Choice, Config

IDLE_SECONDS = 3
# What these set stays with the conversation, or is said apart.
_KEPT_OPTIONS = ("--continue", "--resume", "--session-id", "--model", "--permission-mode", "--name")


def _lost(draft: str | None) -> list[str]:
    if draft is None:
        return ["Anything typed there but not sent is lost."]
    return ["The draft in its prompt box is lost."] * bool(draft)


class Handover:
    def __init__(self, controller: Controller, codec: ClaudeCodec) -> None:
        self._controller, self._session, self._codec = controller, controller.session, codec
        self._store, self._workers = controller.store, controller.workers

    @property
    def _state(self) -> ClaudeState:
        return self._session.adapter_state(ClaudeState)

    async def check_alone(self) -> list[Listing]:
        """Raises if a process that is not the session's has its conversation open. Returns those that are."""
        listings = await asyncio.to_thread(processes.listings, self._state.config_folder)
        found = [each for each in listings if each.sessionId == conversation_of(self._session)]
        if any(self._session.lifecycle.process(each.pid) is None for each in found):
            raise PulseError("conflict", "This session is open in another Claude Code. Close that first")
        return found

    def check_no_twin(self) -> None:
        """One that Pulse has only just started is not listed yet."""
        for twin in twins_of(conversation_of(self._session), self._store.live(), self._session):
            raise PulseError("conflict", f"This conversation goes on in session {twin.id[:8]}")

    async def foresee(self) -> list[str]:
        lifecycle, listings = self._session.lifecycle, await self.check_alone()
        if not lifecycle.live or lifecycle.origin == "headless":
            return []
        if any(each.kind == "bg" for each in listings):
            raise PulseError(
                "conflict", "This session runs in the background. End it with `claude stop` first"
            )
        if not lifecycle.processes or not all(process.id for process in lifecycle.processes):
            raise PulseError("conflict", "Pulse cannot tell which process runs this session. Close it there")
        await self._await_idle()
        screen = None
        with contextlib.suppress(PulseError):
            screen = (await self._controller.terminal.snapshot()).screen
        if screen and (mode := mode_in(screen)):
            # No hook tells of a Shift Tab since the last turn.
            with self._store.best_effort():
                self._session.view.permission_mode = modes.for_hook(mode)
        ends = ["Claude Code closes at the desk.", *_lost(draft_in(screen) if screen else None)]
        for process in lifecycle.processes:
            family = await asyncio.to_thread(processes.family_of, process.pid, process.pid)
            if family.has_own_environment:
                # An observer that has restarted no longer has it.
                with self._store.best_effort():
                    self._workers.remember_environment(self._session, family.environment)
            options = (word.partition("=")[0] for word in family.arguments if word.startswith("--"))
            if lost := [name for name in dict.fromkeys(options) if name not in _KEPT_OPTIONS]:
                whose = "its editor gave it" if process.has_host else "it was started with"
                ends.append(f"The options that {whose} no longer apply: {', '.join(lost)[:500]}.")
        return ends

    async def _await_idle(self) -> None:
        """The listing also knows of what fires no hook. It stays busy until a turn's last hooks have returned."""
        for _ in range(IDLE_SECONDS * 10):
            if not any(each.status in ("busy", "waiting") for each in await self.check_alone()):
                return
            await asyncio.sleep(0.1)
        raise PulseError(
            "conflict", "Claude Code is working, or has a dialog open. Try again once it is idle"
        )

    async def check_resumable(self) -> None:
        """Without its transcript, the conversation would be lost with the process at the desk."""
        await self._codec.resume_command(await self._codec.environment())

    def headless_mode(self) -> Choice | None:
        """The mode that was last seen at the desk. The desk may have left bypass unseen, so that is not kept."""
        mode = modes.from_hook(self._session.view.permission_mode)
        return modes.MODES.get("manual" if mode == modes.BYPASS else mode or "")

    async def prepare_farewell(self, words: str) -> Callable[[], None]:
        """Returns what prints a line in the session's terminals, once Claude Code has left them. That blocks."""
        pids = [each.pid for each in self._session.lifecycle.processes if each.attended]
        found = await asyncio.to_thread(lambda: list(map(processes.terminal_of, pids)))

        def tell() -> None:
            for path in found:
                processes.write_to(path, f"\r\n{terminal.typeable(words)}\r\n")

        return tell

    async def prepare_desk(self, request: terminal.TerminalRequest) -> DeskStart:
        session, config = self._session, self._session.view.config
        folder = self._state.config_folder if self._state.transcript else None
        environment = await asyncio.to_thread(login.as_at_the_desk, request.environment, folder, True)
        argv = await self._codec.resume_command(environment)
        if session.lifecycle.origin == "headless":
            argv += flags_for(
                Config(**config.model_dump(include={"model", "permission_mode", "effort", "system_prompt"}))
            )
        else:
            at_desk = modes.kept(session.view.permission_mode)
            argv += flags_for(
                Config(permission_mode=at_desk if session.lifecycle.live else config.permission_mode)
            )

        def start() -> list[str]:
            self.check_no_twin()
            self._workers.check_room()
            terminal.plan(
                self._workers, session, request.model_copy(update={"environment": environment}), argv
            )
            session.view.capabilities, session.view.login = desk.capabilities(session), ""
            self._state.read_on()
            return []

        return start
