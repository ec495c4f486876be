"""Lets a request wait for the store's next commit."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from observer.journal.store import Changes, Store


@contextmanager
def watching(store: Store, matters: Callable[[Changes], bool]) -> Iterator[asyncio.Event]:
    """The event is set by each commit that `matters`. The caller clears it."""
    changed = asyncio.Event()

    def on_commit(changes: Changes) -> None:
        if matters(changes):
            changed.set()

    store.listeners.append(on_commit)
    try:
        yield changed
    finally:
        store.listeners.remove(on_commit)
