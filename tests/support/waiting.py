"""Waiting on conditions."""

import asyncio
import inspect
import time

# Generous, because it is spent only when a test is about to fail.
PATIENCE = 40


async def until(condition, seconds=PATIENCE, explain=None):
    """Returns the first true value of `condition`, which may be a coroutine function."""
    began = time.monotonic()
    while True:
        value = condition()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        if (waited := time.monotonic() - began) > seconds:
            raise AssertionError(
                f"Still not true after {seconds} s: {value!r}\n{explain() if explain else ''}"
            )
        # Each look costs both the test and the observer, so a long wait looks less often.
        await asyncio.sleep(min(0.03 + waited / 20, 0.1))
