"""The local routes that say how the observer and the machine stand."""

import os
import sys
from typing import Any, Literal

from observer import VERSION
from observer.daemon.api import Request, Route
from observer.daemon.keep_awake import KeepAwake
from observer.daemon.machine import MachineStatus
from observer.daemon.relay_client import RelayClient
from observer.devices.keyring import Keyring
from observer.install import claude
from observer.journal.store import Store
from observer.launch import STARTED_BY_SERVICE
from observer.system.tasks import run_query
from observer.workers.manager import Workers
from relay.protocol.base import GateLevel, Model
from relay.protocol.cards import Card
from relay.protocol.state import Group, Quota


class RelayLink(Model):
    connected: bool
    problem: str
    refused: bool
    """The relay answered, and turned this machine down."""


class Health(Model):
    status: Literal["ok"] = "ok"
    pid: int
    version: str
    name: str
    started_by_service: bool
    relay: RelayLink
    away: bool
    devices: int
    earlier_devices: int
    """Those that know only an earlier address, and so do not count as paired."""
    gate: GateLevel
    gate_problem: str
    warnings: list[str]
    sleep: str
    sleep_thwarted: bool
    quotas: list[Quota]


class Login(Model):
    logged_in: bool | None
    """Null if Claude Code did not say."""


class PendingCard(Card):
    input: dict[str, Any]
    """The agent's own."""


class StatusApi:
    def __init__(
        self,
        store: Store,
        status: MachineStatus,
        relay: RelayClient,
        keyring: Keyring,
        awake: KeepAwake,
        workers: Workers,
    ) -> None:
        self._store, self._status, self._relay = store, status, relay
        self._keyring, self._awake, self._workers = keyring, awake, workers
        self.routes = [
            Route("GET", "/health", self._health, agents_may_call=True),
            Route("GET", "/api/login", self._login, agents_may_call=True),
            Route("GET", "/api/pending", self._pending, agents_may_call=True),
            Route("GET", "/api/groups", self._groups, agents_may_call=True),
        ]

    async def _health(self, _: Request) -> Health:
        """The observer, its link to the relay, the gate and any warnings."""
        await self._status.refresh()
        machine, relay, paired = self._status.snapshot(), self._relay, len(self._keyring.current_devices)
        connected = relay.outbox.connected
        return Health(
            pid=os.getpid(),
            version=VERSION,
            started_by_service=STARTED_BY_SERVICE in sys.argv,
            relay=RelayLink(
                connected=connected,
                problem="" if connected else relay.problem,
                refused=relay.refused and not connected,
            ),
            away=bool(machine.away),
            devices=paired,
            earlier_devices=len(self._keyring.keys.devices) - paired,
            sleep_thwarted=self._awake.is_thwarted,
            **machine.model_dump(include={"name", "gate", "gate_problem", "warnings", "sleep", "quotas"}),
        )

    async def _login(self, _: Request) -> Login:
        """Whether Claude Code would be logged in for a task from a device, which can differ from your terminal."""
        return Login(logged_in=await run_query(claude.is_logged_in, self._workers.environment))

    async def _pending(self, _: Request) -> list[PendingCard]:
        """The cards that wait for an answer."""
        now = self._store.clock()
        return [
            PendingCard(**dict(each.card), input=each.input)
            for each in self._store.open_cards()
            if each.card.status != "sent" and not each.is_overdue(now)
        ]

    async def _groups(self, _: Request) -> list[Group]:
        """The fan-out groups."""
        return self._store.preferences.groups
