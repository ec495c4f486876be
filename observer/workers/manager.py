"""Plans, starts and watches worker processes, and knows the environment that each session's agent gets."""

import asyncio
import contextlib
import json
import secrets
import shutil
import signal
import subprocess
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import psutil

from observer.journal.store import Store
from observer.model import lifecycle as life
from observer.model.private import Worker
from observer.model.session import Session
from observer.system import processes, spawn
from observer.system.processes import ProcessId
from observer.workers import folder
from relay.protocol.errors import PulseError

MAX_WORKERS = 32
START_SECONDS = 30
# Not a status that a process can have.
NOT_STARTED = 256
# They say where an agent keeps its login and its conversations. Unlike the rest, they hold no secret.
_ACCOUNT_VARIABLES = ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME")


@dataclass(frozen=True)
class Exit:
    status: int | None
    """Negative for a signal. None if the worker itself was killed."""
    stderr_tail: str = ""

    def describe(self, program: str) -> str:
        if self.status is None:
            return f"Pulse's worker for {program} was killed."
        how = "could not be started" if self.status == NOT_STARTED else f"exited with status {self.status}"
        if self.status < 0:
            how = f"was ended by signal {-self.status} ({signal.strsignal(-self.status)})"
        return f"{program} {how}. {self.stderr_tail}".strip()


def find_program(name: str, label: str, environment: Mapping[str, str]) -> str:
    if program := shutil.which(name, path=environment.get("PATH", "")):
        return program
    raise PulseError(
        "not_found", f"{label} was not found: there is no `{name}` on PATH. Install it, then run `pulse up`"
    )


class Workers:
    def __init__(self, store: Store, root: Path) -> None:
        self._store = store
        self._root = root
        self._children: dict[str, subprocess.Popen[bytes]] = {}
        self.environment = spawn.own_environment()
        """The user's, as `pulse up` last gave it. Environments may hold keys, so they live in memory only."""
        self.own_environments: dict[str, dict[str, str]] = {}
        """Of the sessions that were started from a terminal."""

    def remember_environment(self, session: Session, environment: dict[str, str] | None) -> None:
        """With None, the session gets the environment of `pulse up`."""
        session.private.account = {
            name: (environment or self.environment).get(name, "") for name in _ACCOUNT_VARIABLES
        }
        if environment is not None:
            self.own_environments[session.id] = spawn.own_environment(environment)

    def environment_of(self, session: Session) -> dict[str, str]:
        account = session.private.account
        merged = self.own_environments.get(session.id, self.environment) | account
        return {name: value for name, value in merged.items() if value or name not in account}

    def folder_of(self, worker: Worker) -> Path:
        return self._root / worker.id

    def check_room(self) -> None:
        if sum(session.lifecycle.origin != "observed" for session in self._store.live()) >= MAX_WORKERS:
            raise PulseError("too_large", f"Pulse runs {MAX_WORKERS} sessions at most. Stop one first")

    def plan(self, session: Session, module: str, *arguments: str) -> None:
        """`check` starts the worker once this is in the journal, so a crash cannot leave one unknown."""
        argv = spawn.command(module, *arguments)
        session.private.worker = Worker(id=secrets.token_hex(6), argv=argv, planned_at=session.clock())
        session.apply(life.WorkerChanged("running"))

    async def check(self, session: Session, environment: Mapping[str, str] | None = None) -> Exit | None:
        """Starts the worker if need be, and learns its process and its agent's. Returns how it ended, once it has."""
        worker, known = session.private.worker, session.lifecycle.worker_agent
        assert worker
        environment = environment or self.environment_of(session)
        overdue = self._store.clock() - worker.planned_at > START_SECONDS
        # A stopped session may be opened in a terminal, where a prompt then lifts the stop.
        is_called_off = session.lifecycle.is_stopped and session.lifecycle.stopped_at >= worker.planned_at
        wanted = session.lifecycle.worker == "running" and not (is_called_off or overdue)
        process, agent, ended = await asyncio.to_thread(
            self._inspect, worker.model_copy(), known, environment if wanted else None, overdue
        )
        with self._store.best_effort():
            if (current := session.private.worker) is None or current.id != worker.id:
                return None
            current.process = process
            if agent and session.lifecycle.worker_agent is None:
                session.apply(life.ProcessSeen(life.AgentProcess(pid=agent.pid, id=agent, in_worker=True)))
        return ended

    def _inspect(
        self, worker: Worker, agent: ProcessId | None, environment: Mapping[str, str] | None, overdue: bool
    ) -> tuple[ProcessId | None, ProcessId | None, Exit | None]:
        """Without an environment, a worker that has not started never will."""
        path, process = self.folder_of(worker), worker.process
        if process is None and worker.id not in self._children and not (path / "claimed").exists():
            if environment is None:
                return None, None, Exit(NOT_STARTED, "Pulse was interrupted first.")
            try:
                path.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._children[worker.id] = spawn.detach(worker.argv, path / "log", environment)
            except OSError as error:
                return None, None, Exit(NOT_STARTED, f"{error.strerror}.")
        if process is None:
            with contextlib.suppress(OSError):
                process = _worker_process(path, worker.argv) or ProcessId(0, -9)
        running = process and process.find()
        if running and agent is None:
            with contextlib.suppress(psutil.Error, ValueError):
                agent = ProcessId.of(min(running.children(), key=psutil.Process.create_time).pid)
        with contextlib.suppress(OSError):
            return process, agent, Exit(*json.loads((path / folder.EXIT).read_bytes()).values())
        return process, agent, None if running or not (process or overdue) else Exit(None)

    async def clean_up(self) -> None:
        """Removes the folders that the journal no longer names."""
        paths = await asyncio.to_thread(lambda: list(self._root.glob("*")))
        loaded = self._store.loaded()
        named = {session.private.worker.id for session in loaded if session.private.worker}
        ids = {session.id for session in loaded}
        self.own_environments = {name: own for name, own in self.own_environments.items() if name in ids}
        for name, child in list(self._children.items()):
            if child.poll() is not None and name not in named:
                del self._children[name]
        if not self._store.problem:
            await asyncio.to_thread(_remove_unused, [path for path in paths if path.name not in named])


def _worker_process(path: Path, argv: list[str]) -> ProcessId | None:
    """After a reboot, the pid in the folder may be any program's. Python may run under another name than `argv[0]`."""
    named = ProcessId.of(int((path / folder.PID).read_text()))
    process = named and named.find()
    is_worker = process and processes.arguments(process)[1:4] == argv[1:4]
    return named if is_worker else None


def _remove_unused(paths: Collection[Path]) -> None:
    for path in paths:
        with contextlib.suppress(OSError, ValueError):
            if not (path / folder.EXIT).exists() and psutil.pid_exists(int((path / folder.PID).read_text())):
                continue
        shutil.rmtree(path, ignore_errors=True)
