"""The commands that list, read and stop sessions."""

import time
from collections.abc import Callable
from typing import Any

import click

from observer.cli import follow, format_events, output
from observer.cli.lookup import observer, opened_session
from observer.client import Client
from observer.system.paths import Paths
from relay.protocol.errors import PulseError

PAST_PAGE = 100
# As in the protocol, which is too slow to import here.
STATES = [
    "working",
    "waiting",
    "background",
    "paused",
    "blocked",
    "idle",
    "stopping",
    "stopped",
    "failed",
    "ended",
]


def activity(session: dict[str, Any]) -> str:
    """What its state alone does not tell."""
    if retry := session["retry"]:
        of = f" of {retry['limit']}" if retry["limit"] else ""
        return f"retrying, {retry['attempt']}{of}"
    if session["state"] in ("idle", "ended") and session["last_task"]:
        return {"stopped": "cut off", "interrupted": "interrupted"}.get(session["last_task"]["outcome"], "")
    if session["silent_since"]:
        return f"silent since {output.clock_time(session['silent_since'])}"
    if session["state"] == "paused" and session["pause"]["resets_at"]:
        verb = "continues" if session["pause"]["continues"] else "resets"
        return f"{verb} at {output.clock_time(session['pause']['resets_at'])}"
    return ""


def _nested(listed: list[dict[str, Any]], parent: str | None = None) -> list[dict[str, Any]]:
    """Each asked session follows the one that asked it, if that is listed."""
    ids = {s["id"] for s in listed}
    own = (s for s in listed if (s["parent"] if s["parent"] in ids else None) == parent)
    return [each for s in own for each in (s, *_nested(listed, s["id"]))]


@click.command()
@click.option("--all", "everything", is_flag=True, help="Also list archived sessions and helper runs.")
@click.option(
    "--state", "states", multiple=True, type=click.Choice(STATES), help="Only those in this state. Repeat it."
)
@output.json_option
def sessions(everything: bool, states: tuple[str, ...], as_json: bool) -> None:
    """List the live sessions and the most recently ended ones."""
    listed = [s for s in observer().command("sessions")["sessions"] if s["state"] in (states or STATES)]
    if as_json:
        output.as_json([{**session, "cost_usd": session["usage"]["cost_usd"]} for session in listed])
        return
    shown = _nested([s for s in listed if everything or not (s["archived"] or s["helper"])])
    rows = [
        (
            s["id"][:13],
            ", ".join(filter(None, [s["state"], activity(s)])),
            output.cost(s["usage"]),
            s["cwd"],
            f"↳ {s['agent']}: {s['title']}" if s["parent"] else s["title"],
        )
        for s in shown
    ]
    if rows or not listed:
        empty = (
            f"No session is {' or '.join(states)}." if states else "No sessions yet. Start `claude` as usual."
        )
        output.table(("ID", "STATE", "COST", "FOLDER", "TITLE"), rows, empty)
    if hidden := len(listed) - len(shown):
        output.say(f"Not shown: {hidden} archived or short `claude -p` runs. Pass --all to list them.")


@click.command()
@click.argument("words", nargs=-1)
@click.option(
    "--page", type=click.IntRange(1), default=1, help=f"Which {PAST_PAGE} to list, from the newest."
)
@click.option("--all", "everything", is_flag=True, help="List every page.")
@output.json_option
def past(words: tuple[str, ...], page: int, everything: bool, as_json: bool) -> None:
    """List the sessions that the agents keep on disk. `pulse log` and `pulse send` take their ids.

    With WORDS, only those that have them all in their title, first prompt, folder or agent.
    """
    found: list[dict[str, Any]] = []
    skipped = 0 if everything else (page - 1) * PAST_PAGE
    while True:
        answer = observer().command(
            "past", query=" ".join(words), offset=skipped + len(found), limit=PAST_PAGE
        )
        found += answer["sessions"]
        older = answer["total"] - skipped - len(found)
        if not everything or older <= 0:
            break
    if as_json:
        output.as_json(found)
    else:
        rows = [(s["id"], _when(s["updated_at"])[:-3], s["cwd"], s["title"]) for s in found]
        empty = f"There is no page {page}." if answer["total"] else "No past sessions were found."
        output.table(("ID", "LAST USED", "FOLDER", "TITLE"), rows, empty)
    if older > 0:
        click.echo(
            f"Not shown: {older:,} older. Pass --page {page + 1} or --all, or words to search for.", err=True
        )


@click.command()
@click.argument("session")
@click.option("--follow", "-f", "follows", is_flag=True, help="Go on printing them as they come.")
@output.json_option
def log(session: str, follows: bool, as_json: bool) -> None:
    """Print a session's events."""
    opened, shown = opened_session(session), 0
    if as_json:
        for event in format_events.events(opened):
            output.as_json(event)
            shown = event["seq"]
    else:
        shown = format_events.show_history(opened)
    if follows:
        follow.follow_log(opened, shown, as_json)


@click.command()
@click.argument("session", required=False)
@click.option("--all", "everything", is_flag=True, help="Stop every session.")
def stop(session: str | None, everything: bool) -> None:
    """Emergency stop: deny a session's pending calls, kill its commands and end its turn."""
    if bool(session) == everything:
        raise click.UsageError("Name one session, or pass --all.")
    stopped = observer().command("stop", session=session)["sessions"]
    for view in stopped:
        output.say(f"{view['id']}: {view['state']}. {view['detail']}".rstrip())
    if not stopped:
        output.say("Nothing was running.")


def _when(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(at))


def _show_digest(session: dict[str, Any], digest: dict[str, Any]) -> None:
    since = f"since {_when(digest['since'])}, {output.cost(digest)}" if digest["since"] else "nothing new"
    output.say(f"{session['id'][:8]}  {session['title']}  ({since})")
    digest["files"] = [f"{touch['operation']} {touch['path']}" for touch in digest["files"]]
    for name in ("file", "command", "failure", "decision"):
        if count := digest[f"{name}_count"]:
            output.say("\n    ".join([f"  {count} {name}{'s' * (count != 1)}", *digest[f"{name}s"]]))
    if digest["last_reply"]:
        output.say(f"  Last reply: {' '.join(digest['last_reply'].split())}")
    output.say(f"  {digest['needs']}")


@click.command()
@click.argument("session", required=False)
@click.option("--summary", is_flag=True, help="Add a summary written by your local model.")
@output.json_option
def catchup(session: str | None, summary: bool, as_json: bool) -> None:
    """Say what happened since you last looked, in one session or in all."""
    unseen = [
        s
        for s in observer().command("sessions")["sessions"]
        if s["last_seq"] > s["seen_seq"] and not s["helper"]
    ]
    chosen = [observer().command("session", session=session)] if session else unseen
    for view in chosen:
        digest = observer().command("digest", session=view["id"])
        if as_json:
            output.as_json({"session": view["id"], **digest})
        else:
            _show_digest(view, digest)
        observer().command("seen", sessions={view["id"]: view["last_seq"]})
        if summary and not as_json:
            prose = Client(Paths.find(), 60).command("summary", session=view["id"], after=digest["after"])
            output.say(f"  Written by the local model {prose['model']}, and may be wrong: {prose['text']}")
    if not (chosen or as_json):
        output.say("Nothing is new.")


def _saved_audit(before: int | None) -> dict[str, Any]:
    """For when no observer answers. Importing these takes three times as long as asking one."""
    import sqlite3

    from observer.devices.keyring import Keys
    from observer.journal.history import History

    paths = Paths.find()
    try:
        page = History(paths.journal).audit(before)
    except sqlite3.Error as error:
        raise PulseError("failed", f"Cannot read {paths.journal}: {error}") from None
    Keys.read(paths.keys).annotate(page.entries)
    return page.model_dump()


def _audit_entries(read: Callable[[int | None], dict[str, Any]]) -> list[dict[str, Any]]:
    """Oldest first."""
    entries = (page := read(None))["entries"]
    while page["next"] is not None:
        entries += (page := read(page["next"]))["entries"]
    return list(reversed(entries))


@click.command()
@output.json_option
def audit(as_json: bool) -> None:
    """List every approval and denial, oldest first. Works while Pulse is off."""
    try:
        entries = _audit_entries(lambda before: observer().command("audit", before=before))
    except PulseError:
        entries = _audit_entries(_saved_audit) if Paths.find().journal.exists() else []
    if as_json:
        for entry in entries:
            output.as_json(entry)
        return
    rows = [
        (
            _when(e["at"]),
            e["session"][:8],
            e["outcome"],
            e["by"] + f" ({e['device_note']})" * bool(e["device_note"]) + " with a passkey" * e["passkey"],
            f"{e['tool']}: {e['summary']}",
        )
        for e in entries
    ]
    output.table(("WHEN", "SESSION", "OUTCOME", "BY", "WHAT"), rows, "No decision has been made yet.")


@click.command()
@click.argument("session")
@click.option("--undo", is_flag=True, help="Bring it back.")
def archive(session: str, undo: bool) -> None:
    """Take a finished session off the app's start page and out of `pulse sessions`."""
    observer().command("archive", session=session, archived=not undo)


COMMANDS = (sessions, past, log, stop, archive, catchup, audit)
