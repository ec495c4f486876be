"""Shortens the pauses that Python itself imposes on the event loop."""

import asyncio
import gc
import sys

# After each system call, the loop waits this long for a thread that computes. Python's default is 5 ms.
SWITCH_SECONDS = 0.001
COLLECT_SECONDS = 60
_NEVER = 2**30


async def keep_short() -> None:
    """Start it once the observer is up. What exists by then stays, so the collector need not look at it."""
    sys.setswitchinterval(SWITCH_SECONDS)
    gc.freeze()
    # Python would make a full collection just when a large read has filled the heap with what is still in use.
    gc.set_threshold(*gc.get_threshold()[:2], _NEVER)
    while True:
        await asyncio.sleep(COLLECT_SECONDS)
        gc.collect()
