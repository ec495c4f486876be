"""Lets a request wait for the store's next commit."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from observer.journal.store import Changes, Store
from observer.model.session import Session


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


async def until(store: Store, session: Session, is_true: Callable[[], bool]) -> None:
    """Looks again whenever the session changes."""
    with watching(store, lambda changes: session in changes.sessions) as changed:
        while not is_true():
            changed.clear()
            await changed.wait()
