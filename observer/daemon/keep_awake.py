"""Holds off idle sleep while a device is paired and a session works, waits or has just finished."""

import asyncio
from collections.abc import Callable, Mapping

from observer.journal.store import Store
from observer.options import Options
from observer.system import platform
from observer.system.inhibitor import Inhibitor
from relay.protocol.state import Session

BATTERY_SECONDS = 30
# The machine may sleep the moment that it is let go, and the push has to leave first.
PUSH_SECONDS = 15
RETRY_SECONDS = 120

_AT_WORK = ("working", "waiting", "background", "stopping")


def needs_machine(session: Session, now: float, linger_seconds: float) -> bool:
    if session.demo:
        return False
    if session.state in _AT_WORK or (session.state == "paused" and session.pause and session.pause.continues):
        return True
    if session.last_task:
        return abs(now - session.last_task.at) < linger_seconds
    return session.state == "blocked" and abs(now - session.updated_at) < linger_seconds


class KeepAwake:
    def __init__(
        self,
        store: Store,
        options: Options,
        is_paired: Callable[[], bool],
        environment: Callable[[], Mapping[str, str]],
        warn: Callable[[str, str], None],
    ) -> None:
        self._store = store
        self._options = options
        self._is_paired = is_paired
        self._environment = environment
        self._warn = warn
        self._inhibitor = Inhibitor()
        self._battery_read_at = self._tried_at = -float("inf")
        self._low_since: float | None = None
        self._refusal = ""
        self.sentence = ""
        self.is_thwarted = False
        """It would hold, but cannot."""
        self.on_change: Callable[[], None] = lambda: None

    async def review(self) -> None:
        now, obstacle = self._store.clock(), ""
        if needless := self._why_needless(now):
            await self.release()
            sentence = f"This machine may sleep: {needless}."
        elif obstacle := await self._hold(now):
            sentence = f"Pulse cannot keep this machine awake: {obstacle}."
        else:
            sentence = "Pulse is keeping this machine awake, unless its lid is closed."
        if sentence != self.sentence:
            self.sentence, self.is_thwarted = sentence, bool(obstacle)
            self.on_change()

    async def release(self) -> None:
        await self._inhibitor.release()

    def _why_needless(self, now: float) -> str:
        if not self._options.keep_awake:
            return "SIDECAR_KEEP_AWAKE is off"
        if not self._is_paired():
            return "no device is paired"
        linger = self._options.keep_awake_minutes * 60
        if any(needs_machine(session.view, now, linger) for session in self._store.loaded()):
            return ""
        return "no session is at work"

    async def _hold(self, now: float) -> str:
        """Returns what stands in the way, or ""."""
        await self._read_battery(now)
        if self._low_since is not None and not (
            self._inhibitor.holds and 0 <= now - self._low_since < PUSH_SECONDS
        ):
            await self.release()
            return "its battery is low"
        if not self._inhibitor.holds and not (self._refusal and 0 <= now - self._tried_at < RETRY_SECONDS):
            self._tried_at, self._refusal = now, await self._inhibitor.hold(self._environment())
        return self._refusal

    async def _read_battery(self, now: float) -> None:
        """Once low it stays low until it is plugged in, since the reading wavers with the load."""
        if 0 <= now - self._battery_read_at < BATTERY_SECONDS:
            return
        self._battery_read_at, left = now, await asyncio.to_thread(platform.current.battery_left)
        if left is None:
            self._low_since = None
        elif left <= self._options.keep_awake_battery and self._low_since is None:
            self._low_since = now
            self._warn(
                "The battery is low",
                f"At {left:.0f}%, Pulse no longer keeps the machine awake. Sessions halt while it sleeps.",
            )
