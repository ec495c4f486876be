"""The two files that a hook reads without asking the observer: what the gate enforces, and whether mail waits."""

import contextlib
import json

from observer.approvals.gate import Gate
from observer.journal.store import Store
from observer.model.approval import STOPPED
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


class HookStateFiles:
    def __init__(self, store: Store, gate: Gate, paths: Paths) -> None:
        self._store = store
        self._gate = gate
        self._paths = paths
        self._written: object = None
        self._has_mail: bool | None = None

    def update(self) -> None:
        live, paths = self._store.live(), self._paths
        halted = {each.id: STOPPED if each.lifecycle.is_stopped else each.budget_problem for each in live}
        limits: dict[str, dict[str, object]] = {
            "sessions": {each.id: each.view.config.gate for each in live if each.view.config.gate},
            "halted": {session_id: reason for session_id, reason in halted.items() if reason},
            "denied_tools": {
                each.id: each.view.config.deny_tools for each in live if each.view.config.deny_tools
            },
        }
        limited = [each for each in live if any(each.id in named for named in limits.values())]
        content = {
            "paired": self._gate.is_paired(),
            "rules": any(rule.action != "allow" for rule in self._gate.rules.rules),
            "level": self._store.preferences.gate,
            "processes": {
                str(process.pid): each.id for each in limited for process in each.lifecycle.process_ids
            },
            **limits,
        }
        has_mail = any(each.private.inbox or each.lifecycle.interrupt is not None for each in live)
        try:
            if content != self._written:
                atomic.write(paths.gate, json.dumps(content).encode())
            if has_mail != self._has_mail:
                paths.mail_flag.touch() if has_mail else paths.mail_flag.unlink(missing_ok=True)
            self._written, self._has_mail = content, has_mail
        except OSError:
            self._written = None
            # Without the file the hook handler takes the gate to be on, which a stale one might deny.
            with contextlib.suppress(OSError):
                paths.gate.unlink()
