"""The machine as devices and `pulse status` see it, with whatever is wrong on it."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from observer import VERSION
from observer.agents.registry import Agents
from observer.approvals.gate import Gate
from observer.daemon.keep_awake import KeepAwake
from observer.daemon.relay_keeper import RelayKeeper
from observer.devices.keyring import Keyring
from observer.devices.notifier import Notifier
from observer.install.health import GateCheck
from observer.journal.store import Store
from observer.system.paths import Paths
from observer.system.tasks import run_query
from relay.protocol.state import Machine


class MachineStatus:
    def __init__(
        self,
        store: Store,
        gate: Gate,
        agents: Agents,
        keyring: Keyring,
        notifier: Notifier,
        paths: Paths,
        settings_warnings: list[str],
        relay_keeper: RelayKeeper,
        keep_awake: KeepAwake,
    ) -> None:
        self._store = store
        self._gate = gate
        self._agents = agents
        self._keyring = keyring
        self._notifier = notifier
        self._paths = paths
        self._settings_warnings = settings_warnings
        self._relay_keeper = relay_keeper
        self._keep_awake = keep_awake
        self._relay_problem = ""
        self._gate_check = GateCheck(paths)
        self._warnings: list[str] = []
        self._unhooked: list[str] = []
        self._gate_problem = ""
        self.features: list[str] = []
        self.on_change: Callable[[], None] = lambda: None

    def snapshot(self) -> Machine:
        store, preferences = self._store, self._store.preferences
        unsaved = [
            f"{store.problem}. Until then nothing can be approved, and new stops are lost if Pulse is killed."
        ]
        return Machine(
            name=self._keyring.name,
            version=VERSION,
            home=str(Path.home()),
            gate=preferences.gate,
            gate_problem=self._gate_problem,
            away=preferences.away or None,
            sessions=[session.id for session in store.listed()],
            cards=[approval.card.id for approval in store.open_cards()],
            groups=preferences.groups,
            features=self.features,
            quotas=preferences.quotas,
            sleep=self._keep_awake.sentence,
            warnings=unsaved * bool(store.problem) + self._warnings,
        )

    def _read_files(self) -> list[str]:
        self._gate.rules.refresh()
        lost = [
            f"The journal was damaged, so Pulse began a new one. The old one is kept as {path}."
            for path in self._paths.state.glob("journal.damaged-*.db")
        ]
        return lost + self._gate.rules.problems + self._agents.file.warnings()

    async def refresh(self) -> None:
        store, warnings = self._store, await asyncio.to_thread(self._read_files)
        by_agent = {name: await adapter.warnings() for name, adapter in self._agents.adapters.items()}
        with store.best_effort():
            self._gate.save_rules()
        if store.quarantined:
            warnings.append(
                f"Pulse set aside {store.quarantined} unreadable journal row(s). Its log names them."
            )
        was_down, self._relay_problem = self._relay_problem, self._relay_keeper.problem
        if self._relay_problem:
            warnings.append(self._relay_problem)
            # A push is the one thing that reaches a device without the relay.
            if not was_down:
                self._notifier.warn("The relay is down", self._relay_problem)
        warnings += self._settings_warnings + self._notifier.pusher.problems
        warnings += [text for texts in by_agent.values() for text in texts]
        if warnings != self._warnings:
            self._warnings = warnings
            self.on_change()
        known, self._unhooked = self._unhooked, by_agent[self._agents.claude.name]
        for text in self._unhooked:
            if text not in known and not self._gate_problem:
                self._notifier.warn("A session is not gated", text)

    async def check_gate(self) -> None:
        problem = await run_query(self._gate_check.problem, self._agents.claude.workers.environment)
        if problem != self._gate_problem:
            self._gate_problem = problem
            self.on_change()
            if problem and self._gate.is_paired():
                self._notifier.warn("The gate holds nothing", problem)
                await self._agents.claude.tell_desks(f"Pulse: {problem}")
