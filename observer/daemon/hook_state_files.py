"""The two files that a hook reads without asking the observer: what the gate enforces, and whether mail waits."""

import contextlib
import json
from dataclasses import dataclass

from observer.approvals.gate import Gate
from observer.journal.store import Store
from observer.model.approval import STOPPED
from observer.model.session import Session
from observer.system import atomic
from observer.system.paths import Paths


def begin_journal(store: Store, paths: Paths) -> None:
    """A journal that replaces a lost one keeps the gate as it was, and knows that it remembers no commands."""
    with store.best_effort():
        if store.preferences.begun_at is None or store.quarantined:
            with contextlib.suppress(OSError, ValueError, KeyError):
                store.prefer(gate=json.loads(paths.gate.read_bytes())["level"])
        if store.preferences.begun_at is None:
            store.prefer(pruned_at=store.clock(), begun_at=store.clock() if paths.gate.exists() else 0)


@dataclass(frozen=True)
class _Limits:
    gate: str | None
    halted: str
    denied_tools: list[str]
    pids: list[int]


def _limits_of(session: Session) -> _Limits | None:
    config, lifecycle = session.view.config, session.lifecycle
    halted = STOPPED if lifecycle.is_stopped else session.budget_problem
    if not (lifecycle.live and (config.gate or halted or config.deny_tools)):
        return None
    return _Limits(config.gate, halted, [*config.deny_tools], [each.pid for each in lifecycle.process_ids])


class HookStateFiles:
    def __init__(self, store: Store, gate: Gate, paths: Paths) -> None:
        self._store = store
        self._gate = gate
        self._paths = paths
        self._limits: dict[str, _Limits] = {}
        self._with_mail: set[str] = set()
        self._written: object = None
        self._has_mail: bool | None = None
        store.listeners.append(lambda changes: self._follow(changes.sessions))

    def update(self) -> None:
        self._limits, self._with_mail = {}, set()
        self._follow(self._store.live())

    def _follow(self, changed: list[Session]) -> None:
        for session in changed:
            if not (limits := _limits_of(session)):
                self._limits.pop(session.id, None)
            elif limits != self._limits.get(session.id):
                self._limits[session.id] = limits
            self._with_mail.discard(session.id)
            if session.lifecycle.live and (session.private.inbox or session.lifecycle.interrupt is not None):
                self._with_mail.add(session.id)
        self._write()

    def _by_session(self) -> dict[str, object]:
        limits = self._limits.items()
        return {
            "processes": {str(pid): name for name, each in limits for pid in each.pids},
            "sessions": {name: each.gate for name, each in limits if each.gate},
            "halted": {name: each.halted for name, each in limits if each.halted},
            "denied_tools": {name: each.denied_tools for name, each in limits if each.denied_tools},
        }

    def _write(self) -> None:
        paths, has_mail = self._paths, bool(self._with_mail)
        machine = {
            "paired": self._gate.is_paired(),
            "rules": any(rule.action != "allow" for rule in self._gate.rules.rules),
            "level": self._store.preferences.gate,
        }
        try:
            if (machine, self._limits) != self._written:
                # The hook handler takes the gate to be on if a power loss has left the file empty.
                atomic.write(paths.gate, json.dumps(machine | self._by_session()).encode(), syncs=False)
            if has_mail != self._has_mail:
                paths.mail_flag.touch() if has_mail else paths.mail_flag.unlink(missing_ok=True)
            self._written, self._has_mail = (machine, dict(self._limits)), has_mail
        except OSError:
            self._written = None
            # Without the file the hook handler takes the gate to be on, which a stale one might deny.
            with contextlib.suppress(OSError):
                paths.gate.unlink()
