"""Claude Code's background work: commands, monitors and schedules."""

import contextlib
import os
import re
from collections.abc import Iterable

import psutil

from observer.agents.claude.payloads import BackgroundWork, Hook
from observer.agents.claude.state import ClaudeState
from observer.model import task
from observer.model.private import TrackedJob, remember
from observer.model.session import Session
from observer.system import census, processes
from observer.system.text import content_hash, one_line
from relay.protocol.state import Job

MAX_TEXT = 1000
REMEMBERED = 50
STOPPED_SCHEDULE = (
    "This is the prompt of a schedule that was stopped in Pulse. To send it yourself, change a word of it."
)
_ENDED = re.compile(r"<task-id>([^<]{1,128})</task-id>(?:(?!</task-notification>).)*?<status>", re.DOTALL)


def prompt_key(prompt: str) -> str:
    """Claude Code lists only the start of a schedule's prompt."""
    return content_hash(prompt[:900].split())


def ended_in(notification: str) -> list[str]:
    """The ids of the jobs and subagents whose end it reports."""
    return _ENDED.findall(notification) if notification.startswith("<task-notification") else []


def _job(work: BackgroundWork) -> Job:
    if work.schedule:
        at = work.next_fire_at and work.next_fire_at / 1000
        text = work.prompt[:MAX_TEXT]
        return Job(id=work.id, kind="schedule", text=text, description=one_line(work.schedule), next_at=at)
    description = one_line(work.description) if work.description != work.command else ""
    if work.command:
        return Job(id=work.id, kind="command", text=work.command[:MAX_TEXT], description=description)
    return Job(id=work.id, kind="other", text=description or work.type[:100], can_stop=False)


def _started(hook: Hook) -> tuple[dict[str, object], str | None] | None:
    match hook.tool_name, hook.tool_response:
        case "Bash", {"backgroundTaskId": str(name), "backgroundOutputPath": str(output)}:
            return {**hook.tool_input, "id": name}, output if output.endswith(
                f"/tasks/{name}.output"
            ) else None
        case ("Bash", {"backgroundTaskId": str(name)}) | ("Monitor", {"taskId": str(name)}):
            return {**hook.tool_input, "id": name}, None
        case "CronCreate", {"id": str(name), **rest}:
            when = {"schedule": hook.tool_input.get("cron"), "next_fire_at": rest.get("nextFireAt")}
            return {**hook.tool_input, "id": name, **when}, None
    return None


def track(session: Session, hook: Hook, pid: int) -> None:
    """A tool's result tells of a job at once, and the end of each turn lists them all."""
    state = session.adapter_state(ClaudeState)
    if hook.hook_event_name == "PostToolUse":
        if started := _started(hook):
            with contextlib.suppress(ValueError):
                task.add_job(session, _job(BackgroundWork.model_validate(started[0])), pid, started[1])
        elif hook.tool_name in ("CronDelete", "TaskStop", "KillShell"):
            for name in ("id", "task_id", "shell_id"):
                task.end_job(session, str(hook.tool_input.get(name)))
    elif hook.hook_event_name == "Stop" and hook.model_fields_set & {"background_tasks", "session_crons"}:
        listed = [work for work in hook.background_tasks if work.type not in ("subagent", "teammate")]
        jobs = [_job(work) for work in listed + hook.session_crons if work.id not in state.stopped_jobs]
        task.set_jobs(session, jobs, pid)
    for job in (each.job for each in session.private.jobs.values() if each.ended_at is None):
        job.can_stop |= session.lifecycle.origin == "headless"


def note_stopped(session: Session, job: Job) -> None:
    key = prompt_key(job.text) if job.kind == "schedule" else ""
    remember(session.adapter_state(ClaudeState).stopped_jobs, job.id, key, REMEMBERED)


def is_stopped_schedule(session: Session, prompt: str) -> bool:
    """Only the agent can delete a schedule, so Pulse blocks its prompt."""
    key, stopped = prompt_key(prompt), session.adapter_state(ClaudeState).stopped_jobs
    is_wanted = any(job.kind == "schedule" and prompt_key(job.text) == key for job in session.view.jobs)
    return key in stopped.values() and not is_wanted


def stop_note(session: Session, notification: str) -> str:
    """To the agent, a command that the user stopped looks like one that failed."""
    stopped = session.adapter_state(ClaudeState).stopped_jobs
    names = ", ".join(name for name in ended_in(notification) if name in stopped)
    return (
        names
        and f"The user stopped the background task {names} through Pulse. Do not start it again unasked."
    )


def find_processes(
    job: TrackedJob, commands: Iterable[psutil.Process], others: list[Job]
) -> set[psutil.Process]:
    """Among a session's commands: those that print to the job's file or, with no file, the shell that runs its text."""

    def bare(text: str) -> str:
        return re.sub(r"""['"\\]""", "", text)

    def is_its(process: psutil.Process) -> bool:
        with contextlib.suppress(psutil.Error):
            if job.output:
                return any(file.path == os.path.realpath(job.output) for file in process.open_files())
            return is_unique and f"eval {bare(job.job.text)} " in bare(" ".join(processes.arguments(process)))
        return False

    is_unique = not any(other.text == job.job.text for other in others if other.id != job.job.id)
    return census.with_descendants(filter(is_its, commands))
