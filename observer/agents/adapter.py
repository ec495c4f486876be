"""What the observer needs from each agent: an `Adapter` for the agent, and a `Controller` for each session."""

import asyncio
import contextlib
import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Generic, TypeVar

import psutil

from observer.approvals.gate import Gate
from observer.checkpoints.tracker import Checkpoints
from observer.journal.store import Store
from observer.model import lifecycle as life
from observer.model import task
from observer.model.private import TrackedJob
from observer.model.session import Session
from observer.system import processes
from observer.system.paths import Paths
from observer.system.processes import ProcessId, find_all
from observer.system.tasks import Tasks
from observer.workers import folder
from observer.workers.manager import Workers
from observer.workers.terminal import Terminal, TerminalRequest
from relay.protocol.errors import PulseError
from relay.protocol.results import JobOutput, PastSession
from relay.protocol.state import Capabilities

log = logging.getLogger(__name__)

JOB_OUTPUT_BYTES = 8000

# What a step that has done its reading does next, inside a transaction.
Update = Callable[[], None]
ProcessSearch = Callable[[], set[psutil.Process]]
# Moves a session to the desk, inside a transaction. Returns the command that the user's terminal must run for it,
# which is empty if a terminal worker runs it.
DeskStart = Callable[[], list[str]]


def failure_text(error: Exception) -> str:
    if isinstance(error, PulseError):
        return error.message
    return f"Pulse failed with {type(error).__name__}, and its log has the details (see `pulse doctor`)"


@dataclass(frozen=True)
class Probe:
    gone: set[ProcessId]
    receipts: set[str]
    typed_at: float | None


def _probe(watched: set[ProcessId], desks: list[ProcessId], receipts: list[Path], typed: list[Path]) -> Probe:
    # In this order: a handler may leave its receipt and exit between the two looks.
    gone = {process for process in watched if not process.find()}
    times = [path.stat().st_mtime for path in typed if path.exists()]
    for process in find_all(desks):
        # A terminal's access time moves when a program reads input from it.
        with contextlib.suppress(OSError, psutil.Error):
            times.append(os.stat(processes.terminal(process) or "").st_atime)
    return Probe(gone, {path.name for path in receipts if path.exists()}, max(times, default=None))


def _read_end(path: str) -> JobOutput:
    if not os.path.isfile(path):
        return JobOutput(text="", written_at=None)
    with open(path, "rb") as file:
        status = os.fstat(file.fileno())
        file.seek(max(status.st_size - JOB_OUTPUT_BYTES, 0))
        text = file.read(JOB_OUTPUT_BYTES).decode(errors="replace")
    return JobOutput(text=text, written_at=status.st_mtime)


class Controller(ABC):
    """Keeps one session up to date. A failure in it fails that session only.

    Reading happens in threads, under `lock`, so that reports keep their order. Commands do not wait for the lock,
    so whatever was true before an `await` must be checked again after it.
    """

    def __init__(self, adapter: "Adapter[Controller]", session: Session) -> None:
        self.store, self.gate, self.workers, self.tasks = (
            adapter.store,
            adapter.gate,
            adapter.workers,
            adapter.tasks,
        )
        self.adapter, self.paths, self.checkpoints = adapter, adapter.paths, adapter.checkpoints
        self.session = session
        self.terminal = Terminal(self.store, self.workers, self.tasks, session)
        self.lock = asyncio.Lock()
        self.is_changing_hands = False
        """One process is leaving the session for another, so nothing else may resume it."""
        self._task: asyncio.Task[None] | None = None
        self._due = self._failing = False

    def wake(self) -> None:
        """Has `poll` run soon."""
        self._due = True
        if self._task is None or self._task.done():
            self._task = self.tasks.start(self._run())

    async def _run(self) -> None:
        while self._due:
            await self.tasks.take_turn("polls")
            self._due = False
            await self._poll_once()

    async def refresh(self) -> None:
        """Polls now. The poll goes on if the caller is cancelled, so that nothing that it has read is dropped."""
        await asyncio.shield(self.tasks.start(self._poll_once()))

    async def _poll_once(self) -> None:
        try:
            async with self.lock:
                if self.store.has(self.session):
                    await self.poll()
            self._failing = False
        except Exception as error:
            # Whatever needs the journal is tried again at the next poll.
            if not (self._failing or (isinstance(error, PulseError) and error.code == "busy")):
                self._failing = True
                log.exception("could not follow session %s", self.session.id)
                with self.store.best_effort():
                    self.session.apply(life.Failed(f"{failure_text(error)}."))

    def plan_probe(self) -> Callable[[], Probe]:
        """The blocking half of checking on the session's processes. `review` takes the result."""
        session, worker = self.session, self.session.private.worker
        leases = [
            message.lease for message in session.inbox.messages if message.lease and message.lease.holder
        ]
        holders = [
            *(approval.wait.holder for approval in session.open_cards),
            *(lease.holder for lease in leases),
        ]
        watched = {*session.lifecycle.process_ids, *filter(None, holders)}
        desks = [
            each.id
            for each in session.lifecycle.processes
            if each.id and each.attended and not each.in_worker
        ]
        receipts = [self.paths.receipts / lease.key for lease in leases]
        typed = [self.workers.folder_of(worker) / folder.TYPED] if worker else []
        return lambda: _probe(watched, desks, receipts, typed)

    def review(self, probe: Probe) -> None:
        if probe.typed_at:
            self.gate.presence.note_activity(probe.typed_at)
        self.gate.review(self.session, probe.gone, probe.typed_at or 0)
        self.session.inbox.review(self.session.clock(), probe.gone, probe.receipts)
        task.review(self.session)

    def signal_agent(self, number: int) -> None:
        """Signals the agent in the session's worker, after the commit."""
        if agent := self.session.lifecycle.worker_agent:
            # Not in a task: an observer that is shutting down would cancel it, and leave the agent running.
            self.store.after_commit(lambda: agent.signal(number))

    def worker_agent(self) -> ProcessSearch:
        return lambda: find_all([self.session.lifecycle.worker_agent])

    @abstractmethod
    async def poll(self) -> None:
        """Reads what is new, answers what waits, and delivers the inbox.

        Called when the session's cards or inbox change, several times a second while it is busy, and every few
        seconds while it is live. After a restart it is how the adapter picks its sessions up.
        """

    async def prepare_resume(self) -> Update:
        """A message is about to resume the session. Raises if the agent cannot take it."""
        await asyncio.to_thread(self.adapter.check_installed, self.workers.environment_of(self.session))
        return lambda: self.adapter.open_headless(self.session)

    @property
    def must_let_go(self) -> bool:
        """Whether a process has to end before another can take the session."""
        return self.session.lifecycle.live

    async def foresee_handover(self) -> list[str]:
        """What would end with the session's processes, apart from its jobs. Raises if they must not be ended."""
        return []

    def let_go(self, closed: life.Closed) -> None:
        """Closes the session, in a transaction. The caller ends its processes."""
        self.release(closed)

    async def prepare_desk(self, request: TerminalRequest, caller: ProcessId | None) -> DeskStart:
        """`caller` is about to resume the session in its terminal. Raises if the agent cannot do that."""
        raise PulseError("conflict", f"Pulse cannot resume a session of {self.adapter.label} in a terminal")

    @abstractmethod
    def interrupt(self) -> None:
        """Ends the turn, as Esc would. Called in a transaction, and only if the session's capabilities say so."""

    @abstractmethod
    async def halt(self, again: bool) -> None:
        """Ends the turn, for the emergency stop. `again` is a second press."""

    @abstractmethod
    def search_commands(self) -> ProcessSearch:
        """Returns a blocking search for the running commands that the session started, and nothing else."""

    async def read_job(self, job: TrackedJob) -> JobOutput:
        return await asyncio.to_thread(_read_end, job.output or "")

    async def stop_job(self, job: TrackedJob) -> None:
        """Returns once it has ended. Called only if the job says that it can be stopped."""
        raise PulseError("conflict", f"Pulse cannot stop one job of {self.adapter.label}. Stop the session")

    def release(self, closed: life.Closed) -> bool:
        """Ends an agent that Pulse runs for the session, in a transaction. False if it is not Pulse's to end."""
        return False


C = TypeVar("C", bound=Controller, covariant=True)


class Adapter(ABC, Generic[C]):
    name: str
    label: str
    starts_tasks: ClassVar[bool] = True
    gates_own_sessions = True
    """In a session that Pulse starts, every call passes the gate."""
    reports_cost = True

    def __init__(
        self, store: Store, gate: Gate, workers: Workers, tasks: Tasks, paths: Paths, checkpoints: Checkpoints
    ) -> None:
        self.store, self.gate, self.workers, self.tasks, self.paths = store, gate, workers, tasks, paths
        self.checkpoints = checkpoints
        self._controllers: dict[Session, C] = {}

    def controller(self, session: Session) -> C:
        if session not in self._controllers:
            self._controllers[session] = self.create_controller(session)
        return self._controllers[session]

    def forget_unloaded(self) -> None:
        self._controllers = {
            session: each for session, each in self._controllers.items() if self.store.has(session)
        }

    @abstractmethod
    def create_controller(self, session: Session) -> C: ...

    def check_installed(self, environment: dict[str, str]) -> None:
        """Raises if the agent cannot be started. It blocks."""

    def task_capabilities(self) -> Capabilities:
        """What a new task can choose from. An agent lists its models only once it runs."""
        earlier = (each.view.capabilities.models for each in self.store.listed() if each.agent == self.name)
        return Capabilities(models=next(filter(None, earlier), []))

    def open_headless(self, session: Session) -> None:
        """Makes the session live and sets its capabilities, so that its next message starts the agent."""
        raise PulseError("conflict", "This program has exited. Start it again with `pulse term`")

    def started(self, environment: dict[str, str]) -> bool:
        """Whether a process with this environment comes from one of the agent's sessions."""
        return False

    async def past(self) -> list[PastSession]:
        """The latest sessions that the agent keeps, whether or not Pulse has seen them."""
        return []

    async def open_past(self, session_id: str) -> Session | None:
        """Reads one of those into the journal. None if it is not this agent's."""
        return None

    def trusted_folders(self) -> list[str]:
        """Reads the agent's files, so call it in a thread."""
        return []

    async def run(self) -> None:
        """Work that lasts as long as the observer, such as watching for sessions."""

    async def warnings(self) -> list[str]:
        return []
