"""The commands for what goes on while you are away: background jobs, queued messages and usage limits."""

from typing import Any

import click

from observer.cli import output
from observer.cli.lookup import observer
from observer.system.text import only_match
from relay.protocol.errors import PulseError

SHOWN_LINES = 5


def _views(session: str | None) -> list[dict[str, Any]]:
    if session:
        return [observer().command("session", session=session)]
    return list(observer().command("sessions")["sessions"])


def _listed(session: str | None, field: str) -> list[dict[str, Any]]:
    return [{"session": view["id"], **item} for view in _views(session) for item in view[field]]


def _one(items: list[dict[str, Any]], given: str, kind: str) -> dict[str, Any]:
    by_id = {item["id"]: item for item in items}
    if not (given and (whole := only_match(given, by_id))):
        raise PulseError("not_found", f"There is no {kind} {given}")
    return by_id[whole]


def _with_output(job: dict[str, Any]) -> dict[str, Any]:
    try:
        return job | {"output": observer().command("read_job", session=job["session"], job=job["id"])["text"]}
    except PulseError as error:
        if error.code != "not_found":
            raise
        return job | {"output": ""}


@click.command()
@click.argument("session", required=False)
@click.option("--stop", metavar="ID", help="Stop this job. The session goes on.")
@output.json_option
def jobs(session: str | None, stop: str | None, as_json: bool) -> None:
    """List background commands with their latest output, and schedules."""
    listed = _listed(session, "jobs")
    if stop is not None:
        job = _one(listed, stop, "job")
        observer().command("stop_job", session=job["session"], job=job["id"])
        output.say(f"Stopped: {job['text']}")
    elif as_json:
        output.as_json(list(map(_with_output, listed)))
    elif not listed:
        output.say("Nothing runs in the background.")
    else:
        for job in map(_with_output, listed):
            when = f"next at {output.clock_time(job['next_at'])}" if job["next_at"] else ""
            when = when or f"since {output.clock_time(job['started_at'])}"
            output.say(f"{job['id']}  {job['kind']} in session {job['session'][:8]} ({when}): {job['text']}")
            for line in job["output"].splitlines()[-SHOWN_LINES:]:
                output.say(f"  | {line}")


@click.command()
@click.argument("session", required=False)
@click.option("--edit", nargs=2, metavar="ID TEXT", help="Replace a message's text.")
@click.option("--send-now", metavar="ID", help="Stop waiting for the task to end.")
@click.option("--withdraw", metavar="ID", help="Take a message back.")
@output.json_option
def queue(
    session: str | None,
    edit: tuple[str, str] | None,
    send_now: str | None,
    withdraw: str | None,
    as_json: bool,
) -> None:
    """List the messages that an agent has not read yet, and why, or change one."""
    listed = _listed(session, "queue")

    def change(kind: str, given: str, **fields: object) -> None:
        message = _one(listed, given, "queued message")
        observer().command(kind, session=message["session"], message=message["id"], **fields)

    if edit:
        change("edit_message", edit[0], text=edit[1])
    if send_now is not None:
        change("edit_message", send_now, send_now=True)
    if withdraw is not None:
        change("withdraw_message", withdraw)
    listed = _listed(session, "queue")
    if as_json:
        output.as_json(listed)
        return
    rows = [
        (each["id"][:8], each["session"][:8], each["text"]["text"][:60], each["reason"]) for each in listed
    ]
    output.table(("ID", "SESSION", "MESSAGE", "STATUS"), rows, "No message is queued.")


@click.command("continue")
@click.argument("session", required=False)
@click.option(
    "--all", "everything", is_flag=True, help="Every session that meets the limit before it resets."
)
@click.option("--cancel", is_flag=True, help="Leave it paused after all.")
def continue_at_reset(session: str | None, everything: bool, cancel: bool) -> None:
    """Continue a session that a usage limit has paused, when the limit resets."""
    if bool(session) == everything:
        raise click.UsageError("Name one session, or pass --all.")
    chosen = observer().command("continue_at_reset", session=session, on=not cancel)
    for view in chosen["sessions"]:
        at = view["pause"]["resets_at"]
        plan = f"continues at {output.clock_time(at)}" if at else "tries again every 15 minutes"
        output.say(f"{view['id']}: {'stays paused' if cancel else plan}.")


COMMANDS = (jobs, queue, continue_at_reset)
