"""The agents that Pulse knows. A new adapter is added here, and nowhere else."""

from observer.agents import codex, opencode
from observer.agents.acp.listing import AgentsFile
from observer.agents.adapter import Adapter, Controller
from observer.agents.claude.adapter import ClaudeAdapter
from observer.agents.drivers.adapter import DriverAdapter
from observer.agents.program import ProgramAdapter
from observer.agents.scripts import ScriptAdapter
from observer.approvals.gate import Gate
from observer.checkpoints.tracker import Checkpoints
from observer.journal.store import Store
from observer.model.session import Session
from observer.system.paths import Paths
from observer.system.tasks import Tasks
from observer.workers.manager import Workers
from relay.protocol.errors import PulseError

BUILT_IN = [codex.PROFILE, opencode.PROFILE]


class Agents:
    def __init__(
        self, store: Store, gate: Gate, workers: Workers, tasks: Tasks, paths: Paths, checkpoints: Checkpoints
    ) -> None:
        self.checkpoints = checkpoints
        parts = (store, gate, workers, tasks, paths, checkpoints)
        self.claude, self.program = ClaudeAdapter(*parts), ProgramAdapter(*parts)
        self.scripts = ScriptAdapter(*parts)
        own: list[Adapter[Controller]] = [self.claude, self.program, self.scripts]
        self.file = AgentsFile(
            paths.config, taken=[*(each.name for each in own), *(p.name for p in BUILT_IN)]
        )
        driven = [DriverAdapter(*parts).configure(profile) for profile in (*BUILT_IN, *self.file.profiles)]
        self.codex = next(adapter for adapter in driven if adapter.name == "codex")
        self.adapters = {adapter.name: adapter for adapter in (*own, *driven)}

    def for_task(self, name: str) -> Adapter[Controller]:
        if (adapter := self.adapters.get(name)) and adapter.starts_tasks:
            return adapter
        names = ", ".join(name for name, known in self.adapters.items() if known.starts_tasks)
        raise PulseError("not_found", f"There is no agent {name}. Pulse knows {names}")

    def controller(self, session: Session) -> Controller:
        if adapter := self.adapters.get(session.agent):
            return adapter.controller(session)
        raise PulseError("not_found", f"The agent {session.agent} is no longer set up on this machine")
