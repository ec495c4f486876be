"""What the observer does unasked: polls sessions, sends pushes, looks for trouble and cleans up."""

import asyncio
import inspect
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from observer.agents.registry import Agents
from observer.journal.store import Changes, Store
from observer.model.session import Session
from observer.system.tasks import Tasks, wait_for_event
from relay.protocol.errors import PulseError

log = logging.getLogger(__name__)

BUSY_TICK_SECONDS = 0.15
IDLE_TICK_SECONDS = 2.0
# A session is polled closely for this long after its last event, since its transcript lags.
ACTIVE_POLL_WINDOW = 1.5
# So is one with a new card or message. After that it may wait all night, and an answer from a device wakes it.
WAITING_POLL_WINDOW = 60
# An agent writes its last entries as it exits.
EXIT_POLL_WINDOW = 5
# Past about 20 busy sessions, each is polled less often than every tick.
MAX_POLLS_PER_SECOND = 150


@dataclass
class Job:
    run: Callable[[], object]
    """A plain or a coroutine function."""
    every: float = 0
    """Seconds. With 0, at every tick."""
    started_at: float = -float("inf")
    task: asyncio.Task[None] | None = None


class Scheduler:
    """No job waits for another, and one that fails is logged and runs again when it is next due."""

    def __init__(self, store: Store, agents: Agents, tasks: Tasks, jobs: Sequence[Job]) -> None:
        self._store = store
        self._agents = agents
        self._tasks = tasks
        self._jobs = jobs
        self._changed = asyncio.Event()
        self._polled_at: dict[str, float] = {}
        store.listeners.append(self._on_commit)

    def _on_commit(self, changes: Changes) -> None:
        self._changed.set()
        with_cards = {approval.card.session for approval in changes.cards}
        with_mail = {session.id for session, event in changes.events if event.type == "mail"}
        for session in changes.sessions:
            if session.id in with_cards | with_mail:
                self._wake(session)

    def _wake(self, session: Session) -> None:
        if session.agent in self._agents.adapters:
            self._agents.controller(session).wake()

    def _poll_interval(self, session: Session) -> float | None:
        quiet = self._store.clock() - session.updated_at
        if 0 <= quiet < (ACTIVE_POLL_WINDOW if session.lifecycle.live else EXIT_POLL_WINDOW):
            return 0
        if not session.lifecycle.live:
            return None
        waits = session.open_cards or session.has_mail_due or session.inbox.leased()
        is_answered = any(approval.card.status == "sent" for approval in session.open_cards)
        is_urgent = (
            is_answered or (waits and quiet < WAITING_POLL_WINDOW) or session.lifecycle.stop == "stopping"
        )
        return 0 if is_urgent else IDLE_TICK_SECONDS

    def tick(self, everything: bool = False) -> bool:
        """Starts what is due. Returns whether any session is busy."""
        now, is_busy, before = time.monotonic(), False, self._polled_at
        self._polled_at = {}
        intervals = {session: self._poll_interval(session) for session in self._store.loaded()}
        shortest = (sum(interval == 0 for interval in intervals.values()) - 1) / MAX_POLLS_PER_SECOND
        for session, interval in intervals.items():
            if interval is not None:
                is_busy |= interval == 0 or session.view.state == "working"
                if is_due := everything or now - before.get(session.id, 0) >= max(interval, shortest):
                    self._wake(session)
                self._polled_at[session.id] = now if is_due else before.get(session.id, 0)
        for job in self._jobs:
            if (everything or now - job.started_at >= job.every) and (job.task is None or job.task.done()):
                job.started_at, job.task = now, self._start(job)
        return is_busy

    def _start(self, job: Job) -> asyncio.Task[None] | None:
        try:
            work = job.run()
        except Exception:
            log.exception("a scheduled job failed")
            return None
        return self._tasks.start(_finish(work)) if inspect.isawaitable(work) else None

    async def run(self) -> None:
        while True:
            is_busy = self.tick()
            self._changed.clear()
            await asyncio.sleep(BUSY_TICK_SECONDS)
            if not is_busy:
                await wait_for_event(self._changed, IDLE_TICK_SECONDS)


async def _finish(work: Awaitable[object]) -> None:
    try:
        await work
    except (PulseError, OSError) as error:
        log.warning("%s", error)
