"""Stops one job of Claude Code's: a headless agent is asked to, and at the desk its processes are killed."""

import asyncio

from observer.agents.adapter import Controller
from observer.agents.claude import headless, jobs
from observer.agents.claude.state import ClaudeState
from observer.agents.claude.stream import Message
from observer.agents.runner import HeadlessRunner
from observer.journal import watch
from observer.journal.store import Store
from observer.model.private import TrackedJob
from observer.model.session import Session
from observer.system.terminate import terminate
from relay.protocol.errors import PulseError

STOP_SECONDS = 5


async def stop(controller: Controller, runner: HeadlessRunner[Message], job: TrackedJob) -> None:
    store, session = controller.store, controller.session
    if job.job.kind == "schedule":
        with store.transaction():
            jobs.note_stopped(session, job.job)
        return
    is_headless = session.lifecycle.origin == "headless"
    with store.best_effort():
        jobs.note_stopped(session, job.job)
        if is_headless:
            runner.send(headless.stop_task(job.job.id))
    try:
        await (_await_end(store, session, job.job.id) if is_headless else _kill(controller, job))
    except PulseError:
        with store.best_effort():
            session.adapter_state(ClaudeState).stopped_jobs.pop(job.job.id, None)
        raise


async def _await_end(store: Store, session: Session, job_id: str) -> None:
    try:
        async with asyncio.timeout(STOP_SECONDS):
            await watch.until(store, session, lambda: all(job.id != job_id for job in session.view.jobs))
    except TimeoutError:
        raise PulseError("failed", "Claude Code has not confirmed that it stopped this job") from None


async def _kill(controller: Controller, job: TrackedJob) -> None:
    commands, others = controller.search_commands(), controller.session.view.jobs
    if not (found := await asyncio.to_thread(lambda: jobs.find_processes(job, commands(), others))):
        raise PulseError("not_found", "Pulse cannot tell which process runs this job. Stop the session")
    if survivors := await terminate(lambda: found | jobs.find_processes(job, commands(), others)):
        raise PulseError(
            "failed", f"Pulse could not kill these processes: {', '.join(map(str, survivors[:20]))}"
        )
