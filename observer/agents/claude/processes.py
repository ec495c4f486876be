"""Claude Code's processes: which sessions run, which commands each has started, and their terminals. It all blocks."""

import contextlib
import os
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

import psutil
from pydantic import BaseModel, ValidationError

from observer.model.lifecycle import Pane
from observer.system import census, processes
from observer.system.paths import HANDLER
from observer.system.processes import ProcessId
from observer.workers import tmux


class Listing(BaseModel):
    """`sessions/PID.json`. It is undocumented, so it is only ever a hint."""

    pid: int
    sessionId: str
    cwd: str
    startedAt: float
    status: str = ""
    statusUpdatedAt: float = 0
    waitingFor: str = ""
    version: str = ""
    kind: str = ""
    entrypoint: str = ""


def listings(folder: Path, pid: int | str = "*") -> list[Listing]:
    found = []
    for path in (folder / "sessions").glob(f"{pid}.json"):
        with contextlib.suppress(OSError, ValidationError, psutil.Error, ValueError):
            listing = Listing.model_validate_json(path.read_bytes())
            # The file outlives a killed process, whose pid may since have gone to another.
            process = psutil.Process(listing.pid)
            if (
                processes.started_at(process) < listing.startedAt / 1000 + 5
                and process.status() != psutil.STATUS_ZOMBIE
            ):
                found.append(listing)
    return found


@dataclass(frozen=True)
class Family:
    """What a hook handler descends from."""

    pids: list[int] = field(default_factory=list)
    agent: ProcessId | None = None
    """The process that the handler names as its agent, if it really descends from it."""
    arguments: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    pane: Pane | None = None

    @property
    def has_host(self) -> bool:
        return any(word.startswith("--permission-prompt-tool") for word in self.arguments)

    @property
    def is_background(self) -> bool:
        return self.environment.get("CLAUDE_CODE_SESSION_KIND") == "bg"

    @property
    def has_own_environment(self) -> bool:
        """A background process gets part of its environment later, such as the gateway that its key is meant for."""
        return not self.is_background and self.environment.get("HOME") == str(Path.home())


def family_of(handler_pid: int, agent_pid: int, path: str = "") -> Family:
    """With a `path` in which to look for tmux, it also finds the agent's pane."""
    ancestors = processes.ancestors(handler_pid)
    pids = [process.pid for process in ancestors]
    for agent in (process for process in ancestors if process.pid == agent_pid):
        named, variables = ProcessId.of(agent.pid), processes.environment(agent)
        pane = tmux.find(named, variables, path) if named and path else None
        return Family(pids, named, processes.arguments(agent), variables, pane)
    return Family(pids)


def commands(session_ids: Collection[str], agent_ids: list[ProcessId]) -> set[psutil.Process]:
    """Commands lead process groups of their own, whereas MCP servers share the agent's and lack CLAUDE_PID.

    A job that has left the agent's family is known by its environment.
    """
    agents = processes.find_all(agent_ids)
    roots, spared = [], {psutil.Process()}
    for process, variables in census.environments().items():
        if variables.get("CLAUDE_CODE_SESSION_ID") in session_ids and "CLAUDE_PID" in variables:
            roots.append(process)
    for agent in agents:
        spared.update(processes.ancestors(agent.pid))
        with contextlib.suppress(psutil.Error):
            for child in agent.children():
                with contextlib.suppress(OSError):
                    roots += [child] * (os.getpgid(child.pid) != os.getpgid(agent.pid))
    found = census.with_descendants(root for root in roots if root not in spared) - spared
    return {process for process in found if not _is_handler(process, [agent.pid for agent in agents])}


def shells(agent_ids: list[ProcessId], since: float) -> set[psutil.Process]:
    """The shells that the agents have started for commands since that time. Those of hooks evaluate nothing."""
    found = set()
    for agent in processes.find_all(agent_ids):
        with contextlib.suppress(psutil.Error):
            for child in agent.children():
                with contextlib.suppress(psutil.Error, OSError):
                    is_shell = os.getpgid(child.pid) == child.pid and " eval " in " ".join(
                        processes.arguments(child)
                    )
                    if is_shell and processes.started_at(child) > since - processes.BIRTH_SECONDS:
                        found.add(child)
    return found


def _is_handler(process: psutil.Process, agent_pids: list[int]) -> bool:
    """A hook handler has a denial to deliver. It is the agent's own child, first as `sh -c` and then as Python."""
    with contextlib.suppress(psutil.Error):
        own_child = not agent_pids or process.ppid() in agent_pids
        return own_child and any(HANDLER.name in word for word in processes.arguments(process))
    return False


def terminal_of(pid: int) -> str | None:
    with contextlib.suppress(OSError, psutil.Error):
        return processes.terminal(psutil.Process(pid))
    return None


def tell_terminal(pid: int, words: str, *, in_tui: bool) -> None:
    """A line of text would tear the TUI, so there it becomes the window's title and a desktop notification."""
    words = "".join(filter(str.isprintable, words))
    write_to(terminal_of(pid), f"\x1b]2;{words}\x07\x1b]9;{words}\x07" if in_tui else f"{words}\r\n")


def write_to(terminal: str | None, text: str) -> None:
    with contextlib.suppress(OSError):
        if terminal:
            descriptor = os.open(terminal, os.O_WRONLY | os.O_NOCTTY | os.O_NONBLOCK)
            try:
                os.write(descriptor, text.encode())
            finally:
                os.close(descriptor)
