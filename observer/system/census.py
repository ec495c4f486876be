"""Lets searches for processes share their reading of the machine's process table.

Stopping everything searches several times for each session, and one reading can take a tenth of a second.
"""

import asyncio
import contextlib
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, TypeVar

import psutil

from observer.system import processes

T = TypeVar("T")


class _Census:
    @cached_property
    def environments(self) -> dict[psutil.Process, dict[str, str]]:
        return {process: processes.environment(process) for process in psutil.process_iter()}

    @cached_property
    def children(self) -> dict[int, list[int]]:
        # `Process.children` builds this map anew on each call, which is quadratic over many orphans.
        private: Any = psutil
        found = defaultdict(list)
        for pid, parent in private._ppid_map().items():
            found[parent].append(pid)
        return dict(found)


class _Searches:
    def __init__(self) -> None:
        # Threads of their own, so that a stop and the hooks do not wait for each other.
        self._threads = ThreadPoolExecutor(2, "search")
        self._local = threading.local()
        self._unread = _Census()

    def census(self) -> _Census:
        return getattr(self._local, "census", None) or _Census()

    def _find(self, find: Callable[[], T], census: _Census) -> T:
        if census is self._unread:
            self._unread = _Census()
        self._local.census = census
        try:
            return find()
        finally:
            del self._local.census

    async def run(self, find: Callable[[], T]) -> T:
        """Runs `find` in a thread. All that it sees is read after this call, though others may see the same."""
        return await asyncio.get_running_loop().run_in_executor(self._threads, self._find, find, self._unread)


_SEARCHES = _Searches()
search = _SEARCHES.run


def environments() -> dict[psutil.Process, dict[str, str]]:
    """Of every process. It blocks."""
    return _SEARCHES.census().environments


def with_descendants(roots: Iterable[psutil.Process]) -> set[psutil.Process]:
    """The descent ends at this process: an observer that a hook started runs the agents of other sessions."""
    census = _SEARCHES.census()
    found: set[psutil.Process] = set()
    # A root that has exited may have left its pid to a stranger.
    waiting = [root for root in roots if root.is_running()]
    while waiting:
        if (process := waiting.pop()).pid != os.getpid() and process not in found:
            found.add(process)
            for pid in census.children.get(process.pid, ()):
                with contextlib.suppress(psutil.Error):
                    # So may a child, since the census.
                    if (child := psutil.Process(pid)).ppid() == process.pid:
                        waiting.append(child)
    return found
