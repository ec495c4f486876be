"""The commands that show what a session has changed, and take it back."""

import os
import sys
from typing import Any

import click

from observer.cli import output
from observer.cli.lookup import observer, session_id, whole_text
from observer.client import Client
from observer.system.paths import Paths
from relay.protocol.errors import PulseError

# Restoring many files, or the first checkpoint of a large project, takes a while.
PATIENCE_SECONDS = 600
SHOWN = 40

_turn_option = click.option(
    "--turn", type=click.IntRange(1), metavar="N", help="`pulse log` numbers the turns."
)
_yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")


def _ask(kind: str, **fields: object) -> Any:
    return Client(Paths.find(), PATIENCE_SECONDS).command(kind, **fields)


def _relative(path: str, root: str) -> str:
    return path.removeprefix(f"{root}/")


def _remarks(file: dict[str, Any], root: str) -> str:
    remarks = [
        file["renamed_from"] and f"from {_relative(file['renamed_from'], root)}",
        file["mode"] and f"mode {file['mode']}",
        file["uncertain"] and "may be somebody else's change",
        file["ignored"] and "outside the checkpoint",
        "" if file["saved"] else "not saved",
    ]
    return "; ".join(filter(None, remarks))


def _show_list(found: dict[str, Any], listed: list[dict[str, Any]]) -> None:
    rows = [
        (
            "renamed" if file["renamed_from"] else file["operation"],
            "binary" if file["binary"] else f"+{file['added']} -{file['removed']}" * file["saved"],
            _relative(file["path"], found["root"]),
            _remarks(file, found["root"]),
        )
        for file in listed
        if not file["renamed_to"]
    ]
    output.table(("CHANGE", "LINES", "FILE", ""), rows, "No changes.")
    for commit in found["commits"]:
        output.say(
            f"Commit {commit['id'][:10]} ({'pushed' if commit['pushed'] else 'not pushed'}): {commit['subject']}"
        )


@click.command()
@click.argument("session")
@_turn_option
@click.option("--branch", is_flag=True, help="The project against its default branch, whoever changed it.")
@click.option("--stat", is_flag=True, help="Only list the files and the commits.")
@output.json_option
def diff(session: str, turn: int | None, branch: bool, stat: bool, as_json: bool) -> None:
    """Show what a session has changed since it began, or in one turn."""
    scope = {"session": session_id(session), "turn": turn, "branch": branch}
    found = page = _ask("changes", **scope)
    listed = found["files"]
    while page["next"] is not None:
        listed += (page := _ask("changes", **scope, offset=page["next"]))["files"]
    if as_json:
        output.as_json(
            [
                {"path": _relative(file["path"], found["root"]), "operation": file["operation"]}
                | ({"uncertain": True} if file["uncertain"] else {})
                for file in listed
            ]
        )
        return
    _show_list(found, listed)
    for asked in observer().command("sessions")["sessions"]:
        if asked["parent"] == scope["session"] and asked["checkpoints"]["changed"]:
            output.say(f"An agent that it asked has changes of its own: `pulse diff {asked['id'][:8]}`")
    if listed and not stat:
        output.say(
            "\n" + whole_text(str(scope["session"]), _ask("diff", **scope, unlock=True)["diff"]).rstrip("\n")
        )


def _show_plan(plan: dict[str, Any], verb: str) -> None:
    root = plan["root"]
    output.say(
        f"{verb} turn{'s' * (len(plan['turns']) > 1)} {', '.join(map(str, plan['turns']))}, in {root}:"
    )
    for file in plan["files"][:SHOWN]:
        output.say(f"  {file['action']:8} {_relative(file['path'], root)}")
    if plan["count"] > SHOWN:
        output.say(f"  and {plan['count'] - SHOWN:,} more")
    if plan["uncertain"]:
        names = ", ".join(_relative(path, root) for path in plan["uncertain"][:SHOWN])
        output.say(
            f"Somebody else may have changed these, so they stay unless you pass --include-uncertain: {names}"
        )
    for note in plan["notes"]:
        output.say(note)


def _carry_out(verb: str, yes: bool, **scope: object) -> None:
    plan = _ask("plan_undo", **scope)
    while not plan["done"]:
        if plan["conflicts"]:
            names = "".join(f"\n  {_relative(path, plan['root'])}" for path in plan["conflicts"])
            raise PulseError("conflict", f"Nothing was changed, because later changes conflict in:{names}")
        _show_plan(plan, verb)
        if plan["confirm"] is None:
            raise PulseError(
                "conflict", "Nothing was changed: there is nothing here that Pulse can take back"
            )
        if not (yes or sys.stdin.isatty()):
            raise PulseError("invalid", "Nothing was changed. Pass --yes to go ahead")
        if not yes:
            click.confirm("Go ahead?", abort=True)
        plan = _ask("undo", **scope, confirm=plan["confirm"])


@click.command()
@click.argument("session")
@_turn_option
@click.option("--since", type=click.IntRange(1), metavar="N", help="That turn and all after it.")
@click.option("--file", metavar="PATH", help="Only this file, in the whole session unless a turn is given.")
@click.option("--include-uncertain", is_flag=True, help="Also what somebody else may have changed.")
@_yes_option
def undo(
    session: str, turn: int | None, since: int | None, file: str | None, include_uncertain: bool, yes: bool
) -> None:
    """Take back the file changes of a session's last turn, or of another. Later edits and commits stay."""
    if turn and since:
        raise click.UsageError("Pass --turn or --since, not both.")
    session, path = session_id(session), None
    if file is not None:
        # As typed here or, failing that, as `pulse diff` lists it.
        folder, name = os.path.split(os.path.abspath(file))
        root = _ask("session", session=session)["checkpoints"]["root"] or "/"
        path = os.path.join(os.path.realpath(folder), name)
        path = path if os.path.isabs(file) or path.startswith(f"{root}/") else os.path.join(root, file)
    scope = {
        "turn": turn or since,
        "later_turns": bool(since),
        "path": path,
        "include_uncertain": include_uncertain,
    }
    _carry_out("Undo", yes, session=session, **scope)
    output.say(f"Undone. `pulse redo {session[:8]}` brings the changes back.")


@click.command()
@click.argument("session")
@_yes_option
def redo(session: str, yes: bool) -> None:
    """Reverse a session's last undo."""
    _carry_out("Redo", yes, session=session, redo=True)
    output.say("Redone.")


COMMANDS = (diff, undo, redo)
