"""One snapshot of a pull request for a session and all that it asks, so that every reviewer sees the same."""

import asyncio
from weakref import WeakKeyDictionary

from observer.journal.store import Store
from observer.model.asks import Snapshot
from observer.model.private import remember
from observer.model.session import Session
from observer.system import pull_requests
from observer.system.tasks import run_query
from observer.workers.manager import Workers

# About 50,000 tokens.
MAX_BYTES = 200_000
REMEMBERED = 20


class Snapshots:
    def __init__(self, store: Store, workers: Workers) -> None:
        self._store = store
        self._workers = workers
        self._locks: WeakKeyDictionary[Session, asyncio.Lock] = WeakKeyDictionary()

    async def check_can_take(self, owner: Session) -> None:
        await asyncio.to_thread(pull_requests.find_gh, self._workers.environment_of(owner))

    async def get(self, owner: Session, number: int, anew: bool) -> tuple[Snapshot, str]:
        """With its text."""
        async with self._locks.setdefault(owner, asyncio.Lock()):
            if not anew and (kept := owner.private.snapshots.get(str(number))):
                return kept, await run_query(self._store.history.whole_blob, owner.id, kept.blob)
            found, diff = await pull_requests.read(
                number, owner.view.cwd, self._workers.environment_of(owner)
            )
            label = f"pull request {number} at commit {found.headRefOid[:12]}"
            about = f"{found.url}\nMerges {found.headRefName} ({found.headRefOid}) into {found.baseRefName}"
            text = f"Pull request {number}: {found.title}\n{about}\n\n{found.body}\n\n{diff}"
            if (size := len(text.encode())) > MAX_BYTES:
                label += f", cut after {MAX_BYTES:,} of its {size:,} bytes"
                text = f"{text.encode()[:MAX_BYTES].decode(errors='ignore')}\n[Cut here.]"
            with self._store.transaction():
                snapshot = Snapshot(label=label, blob=owner.text(text, inline=0).blob or "")
                remember(owner.private.snapshots, str(number), snapshot, REMEMBERED)
            return snapshot, text
