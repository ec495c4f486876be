"""The observer's side of a driver's background jobs."""

import asyncio
import contextlib
from collections.abc import Callable

from pydantic import ValidationError

from observer.agents.adapter import Controller
from observer.agents.drivers import protocol
from observer.agents.drivers.profile import Profile
from observer.model import lifecycle as life
from observer.model import task
from observer.system.text import one_line
from relay.protocol.errors import PulseError
from relay.protocol.results import JobOutput
from relay.protocol.state import Job

REPLY_SECONDS = 15
MAX_TEXT = 2000


class Jobs:
    def __init__(self, controller: Controller, profile: Profile) -> None:
        self._store, self._session = controller.store, controller.session
        self._profile = profile
        self._waiting: dict[asyncio.Future[JobOutput | None], protocol.ReadJob | protocol.StopJob] = {}

    def take_list(self, listed: protocol.JobsListed) -> None:
        session, running = self._session, {each.id for each in listed.jobs}
        ended = [job.id for job in session.view.jobs if job.id not in running and job.kind != "agent"]
        for name in ended:
            task.end_job(session, name)
        for each in listed.jobs:
            with contextlib.suppress(ValidationError):
                words = {"text": each.text[:MAX_TEXT], "description": one_line(each.description)}
                job = Job.model_validate(each.model_dump(exclude={"output"}) | words)
                task.add_job(session, job, output=each.output)
        session.refresh_view()
        for reply, command in self._waiting.items():
            if isinstance(command, protocol.StopJob) and command.id not in running and not reply.done():
                reply.set_result(None)
        last = session.view.last_task
        if ended and last and last.outcome == "background" and not self._profile.wakes_after_job:
            self._finish_task()

    def _finish_task(self) -> None:
        """No turn follows, so nothing else would tell the user that the work is over."""
        session, private = self._session, self._session.private
        has_more = any(job.started_at >= private.asked_at for job in session.view.jobs)
        if not (has_more or session.lifecycle.is_busy or session.lifecycle.is_stopped):
            session.apply(life.TurnStarted())
            session.apply(life.TurnEnded("done", "Its background commands have ended."))

    def take_reply(self, event: protocol.JobRead | protocol.JobRefused) -> None:
        for reply, command in self._waiting.items():
            if command.id != event.id or reply.done():
                continue
            if isinstance(event, protocol.JobRefused):
                reply.set_exception(PulseError("failed", event.why))
            elif isinstance(command, protocol.ReadJob):
                reply.set_result(event.output)

    async def ask(
        self, send: Callable[[object], None], command: protocol.ReadJob | protocol.StopJob
    ) -> JobOutput | None:
        """Returns the output that was read, or None once the job has been stopped."""
        reply: asyncio.Future[JobOutput | None] = asyncio.get_running_loop().create_future()
        self._waiting[reply] = command
        try:
            with self._store.best_effort():
                send(command.model_dump())
            return await asyncio.wait_for(reply, REPLY_SECONDS)
        except TimeoutError:
            raise PulseError(
                "failed", f"{self._profile.label} did not answer in {REPLY_SECONDS} seconds"
            ) from None
        finally:
            del self._waiting[reply]
