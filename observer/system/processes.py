"""Naming and finding processes. A pid alone is not a name, because pids are reused."""

import contextlib
import socket
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import psutil

from observer.system import platform

BIRTH_SECONDS = 1.5
# On macOS, psutil lets the last two through now and then, for a process that is starting or exiting.
_UNREADABLE = (psutil.Error, OSError, SystemError)


@dataclass(frozen=True)
class ProcessId:
    pid: int
    born: float
    boot: str = field(default="", compare=False)
    """What starts at login can get the same pid at the same second after each boot. Empty if unknown."""

    @classmethod
    def of(cls, pid: int) -> "ProcessId | None":
        try:
            return cls(pid, platform.current.birth(psutil.Process(pid)), platform.current.boot_id())
        except psutil.Error:
            return None

    def find(self) -> psutil.Process | None:
        system = platform.current
        if self.boot not in ("", system.boot_id()):
            return None
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(self.pid)
            is_same = -BIRTH_SECONDS < self.born - system.birth(process) < BIRTH_SECONDS + system.birth_excess
            if is_same and process.status() != psutil.STATUS_ZOMBIE:
                return process
        return None

    def signal(self, number: int) -> None:
        with contextlib.suppress(psutil.Error):
            if process := self.find():
                process.send_signal(number)


def find_all(ids: Iterable[ProcessId | None]) -> set[psutil.Process]:
    return {found for each in ids if each and (found := each.find())}


def peer_pid(connection: socket.socket) -> int:
    """The process at the other end of a Unix socket. It may raise `ConnectionError` once that has hung up."""
    return platform.current.peer_pid(connection)


def started_at(process: psutil.Process) -> float:
    """By the wall clock."""
    return platform.current.started_at(process)


def terminal(process: psutil.Process) -> str | None:
    """The path of its terminal."""
    if path := process.terminal():
        return path
    # psutil lists the terminals once, and so misses each that is opened later.
    private: Any = psutil
    private._psposix.get_terminal_map.cache_clear()
    return process.terminal()


def ancestors(pid: int) -> list[psutil.Process]:
    """A process and its ancestors, nearest first."""
    try:
        process = psutil.Process(pid)
        return [process, *process.parents()]
    except psutil.Error:
        return []


def environment(process: psutil.Process) -> dict[str, str]:
    try:
        return process.environ()
    except _UNREADABLE:
        return {}


def arguments(process: psutil.Process) -> list[str]:
    try:
        return process.cmdline()
    except _UNREADABLE:
        return []
