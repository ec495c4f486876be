"""Gives up on a read that does not return, as behind a privacy prompt on macOS or on a dead network disk."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")

READ_SECONDS = 2.0
# A blocked read cannot be cancelled, and keeps its thread.
_THREADS = threading.Semaphore(32)


def read_or_none(read: Callable[[], T]) -> T | None:
    """It blocks, but not for long."""
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(read())
        except Exception as error:
            result.set_exception(error)
        finally:
            _THREADS.release()

    if not _THREADS.acquire(blocking=False):
        return None
    threading.Thread(target=run, daemon=True).start()
    try:
        return result.result(READ_SECONDS)
    except TimeoutError:
        return None
