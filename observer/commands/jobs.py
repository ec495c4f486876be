"""Commands about one of a session's background jobs."""

from functools import partial

from observer.agents.registry import Agents
from observer.commands.asks import Asks
from observer.commands.dispatch import Deferred, Sender
from observer.journal.store import Store
from observer.model import task
from observer.model.private import TrackedJob
from observer.model.session import Session
from observer.system.text import one_line
from relay.protocol import commands, results
from relay.protocol.errors import PulseError


class JobCommands:
    def __init__(self, store: Store, agents: Agents, asks: Asks) -> None:
        self._asks = asks
        self._store = store
        self._agents = agents

    def _find(self, command: commands.ReadJob | commands.StopJob) -> tuple[Session, TrackedJob]:
        session = self._store.get(command.session)
        if (found := session.private.jobs.get(command.job)) is None or found.ended_at is not None:
            raise PulseError("not_found", f"This session has no job {command.job}, or it has ended")
        return session, found

    async def read(self, command: commands.ReadJob, _: Sender) -> results.JobOutput:
        session, found = self._find(command)
        if found.job.kind == "agent":
            asked = self._store.get(found.job.id).view
            return results.JobOutput(text=asked.last_words, written_at=asked.updated_at)
        return await self._agents.controller(session).read_job(found)

    def stop(self, command: commands.StopJob, sender: Sender) -> Deferred:
        session, found = self._find(command)
        if not found.job.can_stop:
            raise PulseError("conflict", "Pulse cannot stop this job alone. Stop the session")
        # First, since the job's end may start a turn, and that turn's end would release them.
        session.inbox.stall("Its background work was stopped")
        return Deferred(partial(self._stop, session, found, sender))

    async def _stop(self, session: Session, found: TrackedJob, sender: Sender) -> results.Done:
        if found.job.kind == "agent":
            # Its job ends with its result, which tells the session what happened.
            with self._store.best_effort():
                self._asks.cancel(self._store.get(found.job.id), sender.name, sender.device)
            return results.Done()
        await self._agents.controller(session).stop_job(found)
        with self._store.best_effort():
            task.stop_job(session, found.job.id)
            session.notice(f"Stopped by {sender.name}: {one_line(found.job.text)}")
        return results.Done()
