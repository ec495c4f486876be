"""Ends a set of processes, with signals that escalate."""

import asyncio
import contextlib
import signal
from collections.abc import Callable
from functools import partial

import psutil

from observer.system import census

# When each signal is sent, in seconds from the start.
Escalation = tuple[tuple[float, signal.Signals], ...]
TERM_THEN_KILL: Escalation = ((0, signal.SIGTERM), (1, signal.SIGKILL))
# For an agent that has been asked to end its turn, and should have time to save its conversation.
WAIT_INTERRUPT_KILL: Escalation = ((1.5, signal.SIGINT), (3, signal.SIGKILL))
KILL_SECONDS = 2


def _is_running(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


async def terminate(
    find: Callable[[], set[psutil.Process]],
    steps: Escalation = TERM_THEN_KILL,
    until: Callable[[], bool] = lambda: False,
) -> list[int]:
    """Signals what `find` returns, looking again for newcomers, in a thread. Returns the pids that survive."""
    clock = asyncio.get_running_loop().time
    started = clock()
    sent: dict[psutil.Process, int | None] = {}

    def step(number: int | None) -> list[int]:
        alive = list(filter(_is_running, sent.keys() | find()))
        for process in alive:
            with contextlib.suppress(psutil.Error):
                if number and sent.get(process) != number:
                    process.send_signal(number)
            sent[process] = number
        return [process.pid for process in alive]

    while not until():
        elapsed = clock() - started
        due = [number for seconds, number in steps if seconds <= elapsed]
        alive = await census.search(partial(step, due[-1] if due else None))
        if not alive or elapsed > steps[-1][0] + KILL_SECONDS:
            return alive
        await asyncio.sleep(0.05)
    return []
