"""A pytest plugin that fails a test that hangs, and says what each of its tasks was waiting for."""

import asyncio
import contextlib
import signal
import traceback

import pytest

LIMIT_SECONDS = 400
# The clean-up after a hang can hang too.
REPEAT_SECONDS = 60


def awaits(task):
    """`Task.print_stack` shows only the outermost frame of a suspended task."""
    frames, coroutine = [], task.get_coro()
    while frame := getattr(coroutine, "cr_frame", None):
        frames.append((frame, frame.f_lineno))
        coroutine = coroutine.cr_await
    return f"{task.get_name()}:\n" + "".join(traceback.StackSummary.extract(frames).format())


def fail(*_):
    tasks = set()
    with contextlib.suppress(RuntimeError):
        tasks = asyncio.all_tasks()
    pytest.fail("\n".join([f"The test hung for {LIMIT_SECONDS} s.", *map(awaits, tasks)]))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol():
    signal.signal(signal.SIGALRM, fail)
    signal.setitimer(signal.ITIMER_REAL, LIMIT_SECONDS, REPEAT_SECONDS)
    try:
        return (yield)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
