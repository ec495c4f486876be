"""Background tasks, and the threads that keep slow reads off the event loop."""

import asyncio
import contextlib
import logging
from collections import defaultdict
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, TypeVarTuple

from relay.protocol.errors import PulseError

log = logging.getLogger(__name__)

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")
_QUERY_THREADS = ThreadPoolExecutor(2, "query")
# How many of a queue's tasks go on in one round of the event loop.
PER_ROUND = 4


async def run_query(read: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Like `asyncio.to_thread`, for reads that may take seconds. They cannot use up the threads that hooks need."""
    return await asyncio.get_running_loop().run_in_executor(_QUERY_THREADS, read, *arguments)


async def wait_for_event(event: asyncio.Event, seconds: float) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


class Tasks:
    """Owns background work, so that a failure is logged and shutdown leaves nothing running."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()
        self._queues: defaultdict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(PER_ROUND))

    async def take_turn(self, queue: str) -> None:
        """For tasks that may wake in hundreds. The loop would run them all before it looked at a socket again."""
        async with self._queues[queue]:
            await asyncio.sleep(0)

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        error = None if task.cancelled() else task.exception()
        if error and not isinstance(error, PulseError):
            log.error("a background task failed", exc_info=error)

    async def cancel(self) -> None:
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)

    async def finish(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)
