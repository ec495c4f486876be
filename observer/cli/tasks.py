"""The commands that start and steer one agent."""

import mimetypes
import os
import sys
import uuid
from base64 import urlsafe_b64encode
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from observer.cli import follow, output
from observer.cli.cards import GATE_LEVELS
from observer.cli.lookup import observer, opened_session, text_from
from observer.client import Client
from observer.system import spawn
from observer.system.paths import Paths
from relay.protocol.errors import PulseError

UPLOAD_PIECE = 240_000
CHECKOUT_SECONDS = 900

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_image_option = click.option("--image", "images", multiple=True, type=_FILE, help="Attach an image.")
_file_option = click.option("--file", "files", multiple=True, type=_FILE, help="Attach any other file.")
cwd_option = click.option(
    "--cwd", default=".", type=click.Path(file_okay=False), metavar="FOLDER", help="Where to run it."
)


def patient_observer() -> Client:
    """For commands on worktrees, since checking out a large repository several times takes a while."""
    return Client(Paths.find(), CHECKOUT_SECONDS)


def config_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the session options, which arrive as keyword arguments named like the fields of `Config`."""
    for option in (
        click.option(
            "--gate", type=click.Choice(list(GATE_LEVELS)), help="The gate's level for this session."
        ),
        click.option(
            "--auto-accept-edits/--no-auto-accept-edits",
            default=None,
            help="Answer the agent's prompts for edits in the project.",
        ),
        click.option("--system-prompt", metavar="TEXT", help="Appended to the agent's system prompt."),
        click.option(
            "--deny-tool", "deny_tools", multiple=True, metavar="NAME", help="Block a tool, such as Bash."
        ),
        click.option(
            "--allow-tool",
            "allow_tools",
            multiple=True,
            metavar="NAME",
            help="Answer the agent's prompts for a tool. The gate still applies.",
        ),
        click.option("--max-budget-usd", type=float, help="The cost limit for the whole session."),
        click.option("--max-turns", type=int, help="The turn limit for each task."),
        click.option("--effort", metavar="LEVEL", help="low, medium, high, xhigh or max."),
        click.option(
            "--permission-mode",
            metavar="MODE",
            help="manual, acceptEdits, auto, plan, dontAsk or bypassPermissions.",
        ),
        click.option("--model", help="By the agent's own name for it."),
    ):
        command = option(command)
    return command


def given(config: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in config.items() if value not in (None, ())}


def _upload(file: Path, media_type: str | None) -> str:
    name, data = uuid.uuid4().hex, file.read_bytes()
    for offset in range(0, len(data) or 1, UPLOAD_PIECE):
        piece = urlsafe_b64encode(data[offset : offset + UPLOAD_PIECE]).decode().rstrip("=")
        observer().command("upload", upload=name, media_type=media_type, offset=offset, data=piece)
    return name


def _submit(
    kind: str, text: str, images: tuple[Path, ...], files: tuple[Path, ...], **fields: object
) -> dict[str, str]:
    client = patient_observer() if fields.get("worktree") else observer()
    try:
        uploads = [_upload(image, mimetypes.guess_type(image)[0]) for image in images]
        attached = [
            {"upload": _upload(file, "application/octet-stream"), "name": file.name} for file in files
        ]
        return dict(client.command(kind, text=text, images=uploads, files=attached, **fields))
    except PulseError as error:
        raise PulseError(error.code, f"{error.message}\nNot sent: {output.echoed(text)}") from None


@click.command()
@click.argument("task", nargs=-1)
@click.option(
    "--agent", default="claude", show_default=True, help="claude, codex, opencode or a name from agents.toml."
)
@click.option("--detach", is_flag=True, help="Print the session's id and return.")
@cwd_option
@click.option("--resume", metavar="SESSION", help="Continue this session.")
@click.option("--worktree", is_flag=True, help="Run it in a new git worktree and branch.")
@click.option(
    "--json", "as_json", is_flag=True, help="Print JSON Lines: the start, each event and the result."
)
@_image_option
@_file_option
@config_options
def run(
    task: tuple[str, ...],
    agent: str,
    detach: bool,
    cwd: str,
    resume: str | None,
    worktree: bool,
    as_json: bool,
    images: tuple[Path, ...],
    files: tuple[Path, ...],
    **config: Any,
) -> None:
    """Run a task in a headless agent. Prints the session's id first, and exits with the task's status.

    Without TASK, it is read from standard input. A last word `-` adds that input to the words before it.
    """
    text, after = text_from(task), 0
    if resume and worktree:
        raise click.UsageError("A session resumes in its own folder, so --worktree cannot go with --resume.")
    if resume:
        session = opened_session(resume)
        after = observer().command("config", session=session, config=given(config))["last_seq"]
        queued = _submit("send", text, images, files, session=session)
    else:
        where = {"cwd": os.path.abspath(cwd), "environment": spawn.own_environment()}
        queued = _submit(
            "start", text, images, files, agent=agent, config=given(config), worktree=worktree, **where
        )
    if as_json:
        output.as_json({"type": "start", **queued})
    else:
        output.say(queued["session"])
    if not detach:
        sys.exit(follow.follow_task(queued["session"], queued["message"], text, after, as_json))


@click.command()
@click.argument("session")
@click.argument("text", nargs=-1)
@_image_option
@_file_option
@click.option("--after", is_flag=True, help="Hold it until the task has ended.")
def send(
    session: str, text: tuple[str, ...], images: tuple[Path, ...], files: tuple[Path, ...], after: bool
) -> None:
    """Send a message to a session, resuming it if it has ended. A last word `-` adds standard input."""
    session = opened_session(session)
    queued = _submit("send", text_from(text) if text else "", images, files, session=session, after=after)
    waiting = observer().command("session", session=queued["session"])["queue"]
    reasons = [each["reason"] for each in waiting if each["id"] == queued["message"]]
    output.say(" ".join(["Queued.", *reasons, "`pulse log` shows when it is delivered."]))


@click.command()
@click.argument("session")
def interrupt(session: str) -> None:
    """End a session's turn, as Esc would. Its background commands go on."""
    observer().command("interrupt", session=session)
    output.say("Interrupt sent.")


@click.command()
@click.argument("session")
@config_options
@click.option("--reset", multiple=True, metavar="NAME", help="Return a setting to its default.")
@output.json_option
def config(session: str, reset: tuple[str, ...], as_json: bool, **changes: Any) -> None:
    """Show or change a session's config. Model and mode change at once, the rest with the next task."""
    from relay.protocol.state import Config

    defaults = Config().model_dump()
    for name in (name.replace("-", "_") for name in reset):
        if name not in defaults:
            raise click.UsageError(f"--reset takes one of {', '.join(defaults)}.")
    changed = {name: defaults[name] for name in (name.replace("-", "_") for name in reset)} | given(changes)
    view = observer().command("config", session=session, config=changed)
    if as_json:
        output.as_json(view["config"])
        return
    locked = view["capabilities"]["locked"]
    rows = [
        (name, "default" if v == defaults[name] else str(v), locked.get(name, ""))
        for name, v in view["config"].items()
    ]
    output.table(
        ("SETTING", "VALUE", ""), rows + [("always allow", rule["text"], "") for rule in view["rules"]], ""
    )


@click.command()
@click.option(
    "--add",
    multiple=True,
    type=click.Path(exists=True, file_okay=False, resolve_path=True),
    help="Allow this folder and those under it.",
)
@click.option("--remove", multiple=True, type=click.Path(resolve_path=True), help="Take back an --add.")
def folders(add: tuple[str, ...], remove: tuple[str, ...]) -> None:
    """List the folders in which a phone may start a session."""
    found = observer().request("POST", "/api/folders", {"add": add, "remove": remove})
    rows = [(folder, why) for why in ("allowed", "used") for folder in found[why]]
    output.table(("FOLDER", "BECAUSE"), rows, "None yet. Use `pulse folders --add FOLDER`.")


@click.command()
@click.argument("session")
@click.argument("title", nargs=-1, required=True)
def rename(session: str, title: tuple[str, ...]) -> None:
    """Give a session a title."""
    observer().command("rename", session=session, title=" ".join(title))


@click.command()
@click.argument("session")
def delete(session: str) -> None:
    """Remove a session from Pulse's journal. The agent's own files stay."""
    observer().command("delete", session=session)


COMMANDS = (run, send, interrupt, config, folders, rename, delete)
