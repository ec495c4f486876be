"""Remembers which processes came from which agent, for those that hide their environment.

A job that outlives the shell that started it is otherwise known only by the session id in its environment. macOS
shows none for its own programs, such as /bin/sh, and `env -i` clears it anywhere.

A process descends from an agent if its parent does, or the leader of its process session or group. Those are mere
numbers, so they count only while they cannot have been reused. It all blocks.
"""

import contextlib
import os
import threading
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import psutil
from pydantic import TypeAdapter, ValidationError

from observer.system import atomic, census, processes
from observer.system.processes import ProcessId

# Pids do not come round again within this time.
FRESH_SECONDS = 3


@dataclass(frozen=True)
class Origin:
    agent: ProcessId
    session: str


@dataclass(frozen=True)
class Descendant:
    id: ProcessId
    origin: Origin
    leaders: frozenset[int]
    """Of its process session and group, where they too came from the agent."""


_SAVED = TypeAdapter(list[Descendant])


def _leaders(pid: int) -> tuple[int, ...]:
    with contextlib.suppress(OSError):
        return os.getsid(pid), os.getpgid(pid)
    return ()


def _parent(pid: int) -> int:
    with contextlib.suppress(psutil.Error):
        return psutil.Process(pid).ppid()
    return 0


class Lineage:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._lock = threading.Lock()
        self._agents: dict[int, Origin] = {}
        self._seen: set[int] = set()
        self._looked_at = -float("inf")
        self._saved: list[Descendant] = []
        with contextlib.suppress(OSError, ValidationError):
            self._saved = _SAVED.validate_json(file.read_bytes())
        self._known = {each.id.pid: each for each in self._saved}

    def look(self, agents: Mapping[ProcessId, str]) -> None:
        """Takes in the processes that are new since the last look. `agents` gives each agent's session."""
        with self._lock:
            origins = {agent.pid: Origin(agent, session) for agent, session in agents.items()}
            if origins.keys() - self._agents.keys():
                self._seen = set()
            self._agents = origins
            self._look()

    def _look(self) -> None:
        # The wall clock, since it also counts the time asleep.
        now, pids = time.time(), set(psutil.pids())
        if not 0 <= now - self._looked_at < FRESH_SECONDS:
            self._known = {pid: each for pid, each in self._known.items() if each.id.find()}
            self._drop_left_groups()
        # The observer may be the child of an agent's hook. Neither it nor what it starts is that agent's.
        self._adopt(pids - self._seen - self._known.keys() - self._agents.keys() - {os.getpid()})
        self._known = {
            pid: each for pid, each in self._known.items() if pid in pids and pid not in self._agents
        }
        self._drop_left_groups()
        self._seen, self._looked_at = pids, now

    def _drop_left_groups(self) -> None:
        """A leader's number cannot be reused while any process is in its group, but can be after that."""
        for pid, each in self._known.items():
            if each.leaders and not each.leaders.issubset(leaders := _leaders(pid)):
                self._known[pid] = Descendant(each.id, each.origin, each.leaders.intersection(leaders))

    def _adopt(self, pids: set[int]) -> None:
        if not pids:
            return
        ties = {pid: (_parent(pid), _leaders(pid)) for pid in sorted(pids)}
        origins = {
            number: each.origin for pid, each in self._known.items() for number in (pid, *each.leaders)
        }
        # Twice, since a child has the lower pid when pids have just come round.
        for pid, (parent, leaders) in [*ties.items()] * 2:
            # An agent's group may hold the rest of the user's pipeline, so only its process session counts.
            agents = (self._agents.get(number) for number in (parent, *leaders[:1]))
            inherited = (origins.get(number) for number in (parent, *leaders))
            origin = next((each for each in agents if each and each.agent.find()), None) or next(
                filter(None, inherited), None
            )
            if origin and pid not in self._known and (process := ProcessId.of(pid)):
                origins[pid] = origin
                self._known[pid] = Descendant(process, origin, frozenset(origins.keys() & leaders))

    def _strays(self) -> list[Descendant]:
        """Those that have lost their parent and show no environment. Where there is one, it says whose they are."""
        family = self._known.keys() | self._agents.keys()
        return [
            each
            for pid, each in self._known.items()
            if _parent(pid) not in family
            and (process := each.id.find())
            and not processes.environment(process)
        ]

    def save(self) -> None:
        """So that a stop still finds the strays after the observer has restarted."""
        with self._lock, contextlib.suppress(OSError):
            if (strays := self._strays()) != self._saved:
                atomic.write(self._file, _SAVED.dump_json(strays))
                self._saved = strays

    def sessions(self) -> set[str]:
        """Those that have strays."""
        with self._lock:
            self._look()
            return {each.origin.session for each in self._strays()}

    def strays(self, session: str, agents: Collection[ProcessId]) -> set[psutil.Process]:
        """With their descendants. `agents` are the session's, which may have run under another id before."""
        with self._lock:
            self._look()
            own = [
                each.id
                for each in self._strays()
                if each.origin.session == session or each.origin.agent in agents
            ]
            others = [each.agent for each in self._agents.values() if each.session != session]
        found = census.with_descendants(processes.find_all(own))
        return found - census.with_descendants(processes.find_all(others) & found)
