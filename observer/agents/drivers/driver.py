"""The base of every driver, which runs one session in its agent's own protocol."""

import asyncio
import base64
import contextlib
import importlib
import logging
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from pathlib import Path
from typing import Any

from observer.agents.drivers import protocol
from observer.agents.drivers.child import AgentExited, ErrorReply, skip_unreadable, version_in
from observer.agents.drivers.protocol import AgentEvent, Answer, DriverCommand, DriverConfig, Prompt
from observer.system.text import one_line
from relay.protocol.errors import PulseError
from relay.protocol.results import JobOutput, PastSession

log = logging.getLogger(__name__)

LAST_INTERRUPT_SECONDS = 1
# How much history is replayed on joining a session. The observer must remember more, to drop the repeats.
REPLAY_ON_JOIN = 40
REPLAY_ON_READ = 500
MAX_LISTED = 2000
# The `message_id` of a prompt that nobody has just typed. Without an id, it would lift an emergency stop.
AUTOMATIC = "automatic"

Emit = Callable[[AgentEvent], None]


class Driver(ABC):
    """Every method may raise `PulseError`, whose message is shown to the user.

    In a shared service, a driver runs on the observer's event loop, so it reads files only in a thread.
    """

    def __init__(self, config: DriverConfig, emit: Emit) -> None:
        self.config = config
        self.emit = emit
        self.shared = config.service is not None
        self.session_id = config.agent_session_id or ""
        self.stack = contextlib.AsyncExitStack()
        self.subagents: dict[str, str] = {}
        """The name of each subagent, by the id of its own session."""
        self.version_warning = ""
        self._seen: deque[str] = deque(maxlen=1000)
        self._reply_lengths: dict[str, int] = {}
        self._tasks: set[asyncio.Task[Any]] = set()

    @abstractmethod
    async def connect(self) -> None:
        """Starts the agent or reaches its service, and notes its version. Closing `stack` undoes that."""

    @abstractmethod
    async def open(self) -> None:
        """Starts, resumes or joins the session, and emits `Opened`."""

    @abstractmethod
    async def listen(self) -> None:
        """Emits what the agent does, until the agent exits."""

    @abstractmethod
    async def prompt(self, command: Prompt) -> None:
        """Sends a prompt without waiting for the turn. `PromptAccepted` confirms it."""

    @abstractmethod
    async def answer(self, command: Answer) -> None:
        """Answers a request, unless the agent has stopped waiting for it."""

    @abstractmethod
    async def interrupt(self, keep_jobs: bool = False) -> None:
        """Ends the turn, its subagents and its commands. `keep_jobs` spares what was listed as a job."""

    @abstractmethod
    async def past(self) -> list[PastSession]:
        """Lists the latest sessions in the agent's own store."""

    @abstractmethod
    async def replay(self, limit: int) -> None:
        """Emits the session's latest prompts, replies and calls."""

    async def read_job(self, job_id: str) -> JobOutput:
        """For a job that was listed without an output file."""
        return JobOutput(text="", written_at=None)

    async def stop_job(self, job_id: str) -> None:
        raise PulseError("conflict", f"{self.config.label} cannot stop one job")

    async def cancel_turn(self) -> None:  # noqa: B027
        """Ends, for good, a turn that was cut off. See `Profile.auto_resumes`."""

    async def watch(  # noqa: B027
        self, found: Callable[[str, str], None], was_missed: Callable[[str, float], bool]
    ) -> None:
        """In a shared service: calls `found` with the id and folder of each session that starts working.

        `was_missed` takes a session's id and the time of its last turn's end, and tells whether Pulse has missed it.
        """

    async def find_parent(self, session_id: str) -> tuple[str | None, str | None]:
        """Returns the id of the session that started this one, and the agent's name for this one."""
        return None, None

    async def subscribe(self, subagent_id: str) -> None:  # noqa: B027
        """In a shared service: asks for a subagent's events, if they do not come by themselves."""

    async def locate(self, session_id: str) -> tuple[str, str] | None:
        """In a shared service: the id and folder of this session, or of its topmost parent, if it runs here."""
        return None

    async def gate_hook(self, key: str, payload: object) -> Answer:
        """In a shared service: emits the hook's call as `ApprovalRequested`, and waits for the answer."""
        raise NotImplementedError

    async def run(self, work: Callable[[], Awaitable[None]]) -> None:
        """Connects and does the work. Any failure is emitted as `Failed`."""
        try:
            async with self.stack:
                try:
                    await self.connect()
                    await work()
                finally:
                    await _cancel(*self._tasks)
        except Exception as error:
            why = explain(error)
            if self.version_warning:
                why = f"{one_line(why, 250).rstrip('.')}. {self.version_warning}"
            self.emit(protocol.Failed(why=why, crashed=isinstance(error, AgentExited)))

    def note_version(self, stated: str, tested: tuple[int, int]) -> None:
        """Any version is tried, since opening a session probes what Pulse relies on, the gate included."""
        version = version_in(stated)
        if version[:2] < tested or version[0] > tested[0]:
            self.version_warning = (
                f"Pulse is tested with {self.config.label} {tested[0]}.{tested[1]}, "
                f"and this is {'.'.join(map(str, version)) or 'an unknown version'}."
            )

    def start_task(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Starts a task that `run` cancels and awaits as it ends."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def serve(self, commands: AsyncIterator[DriverCommand]) -> None:
        """Runs the session until the commands end or the agent exits."""
        await self.open()
        if self.version_warning:
            self.emit(protocol.Untested(warning=self.version_warning))
        tasks = [self.start_task(self.listen()), self.start_task(self._handle_commands(commands))]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            await _cancel(*tasks)
            # An agent may resume a turn that was merely cut off the next time it runs, and without the gate.
            if not self.shared:
                with contextlib.suppress(PulseError, TimeoutError):
                    await asyncio.wait_for(self.interrupt(), LAST_INTERRUPT_SECONDS)
        done.pop().result()

    async def _handle_commands(self, commands: AsyncIterator[DriverCommand]) -> None:
        async for command in commands:
            match command:
                case Answer():
                    await self.answer(command)
                case protocol.Interrupt():
                    await self.interrupt(command.keep_jobs)
                case protocol.ReadJob() | protocol.StopJob():
                    await self._handle_job_command(command)
                case Prompt():
                    try:
                        await self.prompt(command)
                    except AgentExited:
                        raise
                    except (PulseError, OSError) as error:
                        self.emit(protocol.PromptRefused(message_id=command.message_id, why=str(error)))

    async def _handle_job_command(self, command: protocol.ReadJob | protocol.StopJob) -> None:
        try:
            if isinstance(command, protocol.StopJob):
                await self.stop_job(command.id)
            else:
                self.emit(protocol.JobRead(id=command.id, output=await self.read_job(command.id)))
        except AgentExited:
            raise
        except PulseError as error:
            self.emit(protocol.JobRefused(id=command.id, why=error.message))

    async def owns(self, session_id: str) -> bool:
        """Whether a session is this one or a subagent of it, at any depth. A private server has no others."""
        if not (session_id == self.session_id or session_id in self.subagents or session_id in self._seen):
            self._seen.append(session_id)
            if not self.shared:
                self.subagents[session_id] = "subagent"
            with contextlib.suppress(ErrorReply), skip_unreadable():
                parent, name = await self.find_parent(session_id)
                if parent and await self.owns(parent):
                    self.subagents[session_id] = name or "subagent"
                    if self.shared:
                        await self.subscribe(session_id)
        return session_id == self.session_id or session_id in self.subagents

    def subagent_id(self, session_id: str) -> str | None:
        return None if session_id == self.session_id else session_id

    def emit_turn(self, session_id: str, event: protocol.TurnStarted | protocol.TurnEnded) -> None:
        """Emits the start or end of a turn. A subagent's turn is emitted as `Subagent`."""
        if name := self.subagents.get(session_id):
            running = isinstance(event, protocol.TurnStarted)
            interrupted = isinstance(event, protocol.TurnEnded) and event.outcome == "interrupted"
            self.emit(protocol.Subagent(id=session_id, name=name, running=running, interrupted=interrupted))
        else:
            self.emit(event)

    def begin_reply(self, reply_id: str) -> None:
        self._reply_lengths.setdefault(reply_id, 0)

    def continue_reply(self, reply_id: str, text: str, subagent: str | None = None) -> None:
        """A reply whose start was missed is emitted whole, by `end_reply`."""
        if (offset := self._reply_lengths.get(reply_id)) is not None:
            self.emit(protocol.TextDelta(id=reply_id, text=text, offset=offset, subagent=subagent))
            self._reply_lengths[reply_id] += len(text)

    def end_reply(self, reply_id: str, whole: str, subagent: str | None = None) -> None:
        offset = self._reply_lengths.pop(reply_id, 0)
        self.emit(protocol.TextDelta(id=reply_id, text=whole[offset:], offset=offset, subagent=subagent))


def create(config: DriverConfig, emit: Emit) -> Driver:
    module, _, name = config.driver.partition(":")
    driver: Driver = getattr(importlib.import_module(module), name)(config, emit)
    return driver


async def _cancel(*tasks: asyncio.Task[Any]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


def explain(error: Exception) -> str:
    """Returns an error's cause in plain words. Anything but a `PulseError` is a bug, and its traceback is logged."""
    if isinstance(error, PulseError):
        return error.message
    log.error("a driver failed", exc_info=error)
    return f"Pulse hit an internal error ({type(error).__name__}). Please report it."


def refusal(error: Exception) -> str:
    """Logs why a request cannot be shown, and returns what to tell the agent."""
    cause = explain(error)
    log.warning("could not show a request: %s", cause)
    return cause


async def encode_images(command: Prompt) -> list[tuple[str, str]]:
    """Returns the media type and base64 data of each of a prompt's images."""
    return await asyncio.to_thread(
        lambda: [(kind, base64.b64encode(Path(path).read_bytes()).decode()) for path, kind in command.images]
    )
