"""Ends a worker's agent once the state folder is gone. Nothing could reach that agent, or gate it, any more.

A worker imports this only then, since it weighs more than the worker does.
"""

import asyncio
import signal

import psutil

from observer.system import census, processes
from observer.system.terminate import terminate

# For the agent to save its conversation.
GRACE_SECONDS = 3


def end_family(pid: int, first: signal.Signals) -> None:
    """`pid` is the worker's own child, which it has not waited for."""
    found = processes.find_all([processes.ProcessId.of(pid)])

    def find() -> set[psutil.Process]:
        found.update(census.with_descendants(found))
        return found

    asyncio.run(terminate(find, ((0, first), (GRACE_SECONDS, signal.SIGKILL))))
