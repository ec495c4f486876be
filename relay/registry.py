"""What the relay knows of each machine. All of it can be lost: observers announce it again."""

import logging
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic_core import from_json

from relay import limits
from relay.protocol.errors import PulseError

log = logging.getLogger(__name__)

# Roughly what Python spends on a machine that holds nothing, and on each device that it revoked.
_ENTRY_BYTES = 2000
_REVOKED_BYTES = 150


class MachineStatus(NamedTuple):
    address: str | None
    """The room of the observer's socket, while it is connected."""
    silent_for: float
    revoked: bool
    """Whether the machine has revoked the device that was asked about."""


class StoredState(NamedTuple):
    name: str
    """`KIND/KEY`"""
    json: bytes
    """The whole envelope, as JSON."""
    keep: bool = True


def without_held(states: list[StoredState], held: list[int]) -> list[StoredState]:
    revs = set(held)
    return [each for each in states if from_json(each.json)["rev"] not in revs] if held else states


class Batch(NamedTuple):
    session: str
    first: int
    last: int
    json: bytes
    """The whole envelope, as JSON."""
    at: float

    @property
    def weight(self) -> int:
        return len(self.json) + limits.ENVELOPE_OVERHEAD


def after_cursor(held: list[Batch], cursor: int) -> tuple[list[Batch], bool]:
    """Those of one session's batches that follow `cursor`, and whether events may be missing."""
    # A session that was deleted and came back numbers its events anew.
    starts = [index for index in range(1, len(held)) if held[index].first <= held[index - 1].last]
    held = held[max(starts, default=0) :]
    newer = [batch for batch in held if batch.last > cursor]
    reached = cursor
    for batch in newer:
        if batch.first > reached + 1:
            return newer, True
        reached = max(reached, batch.last)
    # Holding nothing, or only what ends before the cursor, proves nothing about what came later.
    return newer, not held or max(batch.last for batch in held) < cursor


class ReplayBuffer:
    """One machine's recent event batches, for devices that were briefly disconnected."""

    def __init__(self) -> None:
        # Plain tuples, because the garbage collector stops tracking those and never a named one.
        self._batches: deque[tuple[str, int, int, bytes, float]] = deque()
        self.size = 0

    def __iter__(self) -> Iterator[Batch]:
        return map(Batch._make, self._batches)

    def add(self, batch: Batch) -> None:
        self._batches.append(batch[:])
        self.size += batch.weight
        self.trim(batch.at, limits.REPLAY_BYTES)

    def trim(self, now: float, size: int) -> None:
        """Drops the oldest batches, until none is too old and the rest fit in `size`."""
        while self._batches:
            oldest = Batch._make(self._batches[0])
            if self.size <= size and oldest.at >= now - limits.REPLAY_SECONDS:
                return
            self._batches.popleft()
            self.size -= oldest.weight


def unregistered() -> PulseError:
    return PulseError("conflict", "Send observer:register first")


def too_much_state() -> PulseError:
    return PulseError("too_large", f"A machine's state is limited to {limits.STATE_BYTES:,} bytes")


class Registry(ABC):
    """Each write names its socket's address. Only the latest to register may write, and a write is a heartbeat."""

    clock: Callable[[], float]

    @abstractmethod
    async def register(self, machine: str, address: str, revoked: list[str]) -> None:
        """Forgets the machine's state, and keeps its batches."""

    @abstractmethod
    async def leave(self, machine: str, address: str) -> bool:
        """False if a newer socket has taken the machine over."""

    @abstractmethod
    async def status(self, machine: str, device: str | None = None) -> MachineStatus | None: ...

    @abstractmethod
    async def put_states(self, machine: str, address: str, states: list[StoredState]) -> None: ...

    @abstractmethod
    async def states(self, machine: str) -> list[StoredState]: ...

    @abstractmethod
    async def put_batches(self, machine: str, address: str, batches: list[Batch]) -> None: ...

    @abstractmethod
    async def batches(self, machine: str) -> list[Batch]: ...

    @abstractmethod
    def sweep(self) -> int:
        """Frees what has expired. Returns the bytes that this process still holds."""


@dataclass(slots=True)
class _Entry:
    address: str | None
    seen_at: float
    revoked: frozenset[str]
    replay: ReplayBuffer
    states: dict[str, bytes] = field(default_factory=dict)
    state_bytes: int = 0

    @property
    def size(self) -> int:
        return _ENTRY_BYTES + _REVOKED_BYTES * len(self.revoked) + self.state_bytes + self.replay.size


def _weight(json: bytes | None) -> int:
    return len(json) + limits.ENVELOPE_OVERHEAD if json else 0


class MemoryRegistry(Registry):
    def __init__(self, budget: int, clock: Callable[[], float]) -> None:
        self.clock = clock
        self._budget = budget
        self._machines: dict[str, _Entry] = {}
        # An upper bound on the bytes held, which `sweep` makes exact.
        self._size = 0

    async def register(self, machine: str, address: str, revoked: list[str]) -> None:
        old = self._machines.get(machine)
        entry = _Entry(address, self.clock(), frozenset(revoked), old.replay if old else ReplayBuffer())
        self._machines[machine] = entry
        self._grow(entry.size - (old.size if old else 0))

    async def leave(self, machine: str, address: str) -> bool:
        entry = self._machines.get(machine)
        if entry is None or entry.address != address:
            return False
        entry.address = None
        return True

    async def status(self, machine: str, device: str | None = None) -> MachineStatus | None:
        entry = self._machines.get(machine)
        if entry is None:
            return None
        return MachineStatus(entry.address, self.clock() - entry.seen_at, device in entry.revoked)

    def _touch(self, machine: str, address: str) -> _Entry:
        entry = self._machines.get(machine)
        if entry is None or entry.address != address:
            raise unregistered()
        entry.seen_at = self.clock()
        return entry

    async def put_states(self, machine: str, address: str, states: list[StoredState]) -> None:
        entry = self._touch(machine, address)
        before = entry.state_bytes
        try:
            for name, json, keep in states:
                size = entry.state_bytes - _weight(entry.states.get(name)) + (_weight(json) if keep else 0)
                if size > limits.STATE_BYTES:
                    raise too_much_state()
                entry.state_bytes = size
                if keep:
                    entry.states[name] = json
                else:
                    entry.states.pop(name, None)
        finally:
            self._grow(entry.state_bytes - before)

    async def states(self, machine: str) -> list[StoredState]:
        entry = self._machines.get(machine)
        return [StoredState(*item) for item in entry.states.items()] if entry else []

    async def put_batches(self, machine: str, address: str, batches: list[Batch]) -> None:
        replay = self._touch(machine, address).replay
        before = replay.size
        for batch in batches:
            replay.add(batch)
        self._grow(replay.size - before)

    async def batches(self, machine: str) -> list[Batch]:
        entry, oldest = self._machines.get(machine), self.clock() - limits.REPLAY_SECONDS
        return [batch for batch in entry.replay if batch.at >= oldest] if entry else []

    def sweep(self) -> int:
        now = self.clock()
        for machine, entry in list(self._machines.items()):
            entry.replay.trim(now, limits.REPLAY_BYTES)
            if entry.address is None and entry.seen_at < now - limits.OFFLINE_SECONDS:
                del self._machines[machine]
        self._size = sum(entry.size for entry in self._machines.values())
        return self._size

    def _grow(self, size: int) -> None:
        self._size += size
        if self._size > self._budget:
            self._evict()

    def _evict(self) -> None:
        """Evicts from the largest machines first, and enough that the next write need not evict again."""
        excess = self.sweep() - self._budget * 0.9
        ranked = sorted(self._machines.items(), key=lambda item: (-item[1].size, item[1].seen_at))
        for machine, entry in ranked:
            if excess <= 0:
                break
            before = entry.size
            if entry.replay.size > before / 2:
                entry.replay.trim(self.clock(), entry.replay.size // 2)
                excess -= before - entry.size
            else:
                log.warning(
                    "evicted a machine's state to stay within MAX_HELD_MB", extra={"machine": machine[:8]}
                )
                del self._machines[machine]
                excess -= before
        self.sweep()
