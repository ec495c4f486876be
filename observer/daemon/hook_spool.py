"""Takes in the hooks that start no Python, which hooks/run.sh leaves as files in the spool folder.

A hook that only reports is named `AGENT_PID.WRITER_PID`. One that asks about a call also has `.1` if its session is
attended, or else `.0`, and an empty file beside it for the answer. Its writer sends a signal, and waits for one in
return. If it then finds no answer, it starts the handler, which asks under the same key.
"""

import asyncio
import contextlib
import logging
import os
import signal
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakValueDictionary

import psutil

from observer.agents.claude.controller import HeldReply
from observer.agents.claude.hooks import HookRouter
from observer.agents.claude.mail import Caller
from observer.agents.claude.payloads import MAX_PAYLOAD, Hook, Output, printed
from observer.system.processes import ProcessId
from observer.system.tasks import Tasks
from relay.protocol.errors import PulseError

log = logging.getLogger(__name__)

# A process ignores it by default, so it does no harm to one that has inherited a pid.
SIGNAL = signal.SIGURG
WAIT_SECONDS = 0.5
_ANSWER = ".answer"


@dataclass(frozen=True)
class _Spooled:
    path: Path
    written_at: int
    writer_pid: int
    hook: Hook | None = None
    """None if it is unusable."""
    writer: ProcessId | None = None
    """Set if it waits for an answer."""

    @property
    def answer(self) -> Path:
        return self.path.with_name(self.path.name + _ANSWER)

    @property
    def reply(self) -> str:
        """The one of which it is a line, if any."""
        return self.hook.message_id if self.hook else ""


def _pids(name: str) -> tuple[int, int]:
    agent, writer, *_ = (
        int(part) if part.isdecimal() and len(part) < 10 else 0 for part in f"{name}.".split(".")
    )
    return agent, writer


def _names(folder: Path) -> list[str]:
    """A folder that has been deleted is made again."""
    try:
        return os.listdir(folder)
    except OSError:
        with contextlib.suppress(OSError):
            folder.mkdir(mode=0o700)
        return []


def _in_order(found: list[_Spooled]) -> list[_Spooled]:
    """By file time, then by pid. Clocks step back and pids wrap around, so the lines of a reply go by number."""
    lines = defaultdict(list)
    for each in sorted(found, key=lambda each: -each.hook.index if each.hook else 0):
        lines[each.reply].append(each)
    by_time = sorted(found, key=lambda each: (each.written_at, each.writer_pid))
    return [lines[each.reply].pop() if each.reply else each for each in by_time]


def _read(folder: Path, agent_pid: int) -> list[_Spooled]:
    """One agent's payloads, oldest first. An unusable one is left out until its writer has gone."""
    # A listing that is interrupted can miss a new file and yet have a newer one. The second has all that came earlier.
    found, first_listing = [], set(_names(folder))
    for name in _names(folder):
        path, (agent, writer_pid), written_at = folder / name, _pids(name), 0
        if agent != agent_pid or path.suffix == _ANSWER:
            continue
        is_whole = not (writer_pid and psutil.pid_exists(writer_pid))
        try:
            written_at = (status := path.stat()).st_mtime_ns
            if status.st_size > MAX_PAYLOAD:
                raise PulseError("too_large", f"A hook's payload is limited to {MAX_PAYLOAD:,} bytes")
            # A write that came between the two would leave the key with an earlier time than the handler's.
            hook = Hook.parse(path.read_bytes()[: status.st_size])
            writer = ProcessId.of(writer_pid) if name.count(".") == 2 else None
            found.append(_Spooled(path, written_at, writer_pid, hook, writer))
        except (PulseError, OSError) as error:
            if is_whole:
                log.warning("refused a hook's payload: %s", error)
                found.append(_Spooled(path, written_at, writer_pid))
    found = _in_order(found)
    while found and found[-1].path.name not in first_listing:
        found.pop()
    return found


class HookSpool:
    def __init__(self, folder: Path, hooks: HookRouter, tasks: Tasks, is_on: Callable[[], bool]) -> None:
        self._folder, self._hooks, self._tasks, self._is_on = folder, hooks, tasks, is_on
        self._locks: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()
        # Files that could not be deleted, as on a read-only disk.
        self._taken: set[Path] = set()
        self._replies: dict[str, tuple[int, asyncio.Task[Output | HeldReply]]] = {}

    def _agents(self) -> set[int]:
        """Listing a few names on the journal's own disk costs less than handing that to a thread."""
        return {_pids(name)[0] for name in _names(self._folder)}

    def poll(self) -> None:
        for pid in self._agents() - set(self._locks):
            self._tasks.start(self.take(pid))
        for key, (writer_pid, reply) in list(self._replies.items()):
            if reply.done() and not psutil.pid_exists(writer_pid):
                del self._replies[key]
                if not reply.exception() and not isinstance(held := reply.result(), dict):
                    held.close()

    def start_taking(self) -> list[asyncio.Task[None]]:
        return [self._tasks.start(self.take(pid)) for pid in self._agents()]

    async def take_all(self) -> None:
        """It waits only a moment, since a session may be slow."""
        if taking := self.start_taking():
            await asyncio.wait(taking, timeout=WAIT_SECONDS)

    async def take(self, agent_pid: int) -> None:
        """Comes before anything later from that agent. Taking a payload twice does no harm."""
        if agent_pid not in self._agents():
            return
        async with self._locks.setdefault(agent_pid, asyncio.Lock()):
            for spooled in await asyncio.to_thread(_read, self._folder, agent_pid):
                hook, path = None if spooled.path in self._taken else spooled.hook, spooled.path
                try:
                    if hook and hook.hook_event_name in ("PostToolUse", "MessageDisplay"):
                        await self._hooks.take(hook, Caller(path.name, None, agent_pid, attended=False))
                    # Without its answer file, an earlier observer has taken it, and the handler will ask.
                    elif hook and spooled.writer and spooled.answer.exists():
                        self._begin(spooled, hook, agent_pid)
                except Exception:
                    log.exception("could not take a hook's payload")
                try:
                    spooled.answer.unlink(missing_ok=True)
                    path.unlink(missing_ok=True)
                except OSError:
                    self._taken.add(path)

    def _begin(self, spooled: _Spooled, hook: Hook, agent_pid: int) -> None:
        """The judgement may be slow, so the agent's other hooks do not wait for it."""
        key = f"{spooled.writer_pid}-{spooled.written_at}"
        caller = Caller(key, spooled.writer, agent_pid, attended=spooled.path.suffix == ".1")
        answer = os.open(spooled.answer, os.O_WRONLY)

        async def judge() -> Output | HeldReply:
            try:
                output = await self._hooks.take(hook, caller) if self._is_on() else {}
                with contextlib.suppress(OSError):
                    os.write(answer, printed(output) if isinstance(output, dict) else b"")
                return output
            finally:
                os.close(answer)
                with contextlib.suppress(OSError):
                    os.kill(spooled.writer_pid, SIGNAL)

        self._replies[key] = spooled.writer_pid, self._tasks.start(judge())

    def reply_to(self, key: str) -> asyncio.Task[Output | HeldReply] | None:
        """For a handler whose hook came through the spool first."""
        return self._replies.pop(key, (0, None))[1]
