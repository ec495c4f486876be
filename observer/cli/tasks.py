"""The commands that start and steer agents, alone or as a group."""

import mimetypes
import os
import sys
import uuid
from base64 import urlsafe_b64encode
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

import click

from observer.cli import follow, output
from observer.cli.cards import GATE_LEVELS
from observer.cli.lookup import observer, opened_session, session_id, text_from
from observer.client import Client
from observer.system import spawn
from observer.system.paths import Paths
from relay.protocol.errors import PulseError

UPLOAD_PIECE = 240_000
# Checking out a large repository several times takes a while.
CHECKOUT_SECONDS = 900

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_image_option = click.option("--image", "images", multiple=True, type=_FILE, help="Attach an image.")
_file_option = click.option("--file", "files", multiple=True, type=_FILE, help="Attach any other file.")
_FOLDER = click.Path(file_okay=False)


def _config_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the session options, which arrive as keyword arguments named like the fields of `Config`."""
    for option in (
        click.option("--gate", type=click.Choice(list(GATE_LEVELS))),
        click.option("--auto-accept-edits/--no-auto-accept-edits", default=None),
        click.option("--system-prompt", metavar="TEXT", help="Appended to the agent's system prompt."),
        click.option(
            "--deny-tool", "deny_tools", multiple=True, metavar="NAME", help="Block a tool, such as Bash."
        ),
        click.option("--allow-tool", "allow_tools", multiple=True, metavar="NAME"),
        click.option("--max-budget-usd", type=float, help="The cost limit for the whole session."),
        click.option("--max-turns", type=int, help="The turn limit for each task."),
        click.option("--effort", metavar="LEVEL", help="low, medium, high, xhigh or max."),
        click.option("--permission-mode", metavar="MODE"),
        click.option("--model"),
    ):
        command = option(command)
    return command


def _given(config: dict[str, Any]) -> dict[str, Any]:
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
    client = Client(Paths.find(), CHECKOUT_SECONDS) if fields.get("worktree") else observer()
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
@click.option("--agent", default="claude", show_default=True)
@click.option("--detach", is_flag=True, help="Print the session's id and return.")
@click.option("--cwd", default=".", type=_FOLDER, metavar="FOLDER", help="Where to run it.")
@click.option("--resume", metavar="SESSION", help="Continue this session.")
@click.option("--worktree", is_flag=True, help="Run it in a new git worktree and branch.")
@click.option(
    "--json", "as_json", is_flag=True, help="Print JSON Lines: the start, each event and the result."
)
@_image_option
@_file_option
@_config_options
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
        after = observer().command("config", session=session, config=_given(config))["last_seq"]
        queued = _submit("send", text, images, files, session=session)
    else:
        where = {"cwd": os.path.abspath(cwd), "environment": spawn.own_environment()}
        queued = _submit(
            "start", text, images, files, agent=agent, config=_given(config), worktree=worktree, **where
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
@_config_options
@click.option("--reset", multiple=True, metavar="NAME", help="Return a setting to its default.")
@output.json_option
def config(session: str, reset: tuple[str, ...], as_json: bool, **changes: Any) -> None:
    """Show or change a session's config. Model and mode change at once, the rest with the next task."""
    from relay.protocol.state import Config

    defaults = Config().model_dump()
    for name in (name.replace("-", "_") for name in reset):
        if name not in defaults:
            raise click.UsageError(f"--reset takes one of {', '.join(defaults)}.")
    changed = {name: defaults[name] for name in (name.replace("-", "_") for name in reset)} | _given(changes)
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
@click.option("--add", multiple=True, type=click.Path(exists=True, file_okay=False, resolve_path=True))
@click.option("--remove", multiple=True, type=click.Path(resolve_path=True))
def folders(add: tuple[str, ...], remove: tuple[str, ...]) -> None:
    """List the folders in which a phone may start a session. --add includes subfolders."""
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


def _show_group(group: dict[str, Any]) -> None:
    members = [observer().command("session", session=session) for session in group["sessions"]]
    spent = {
        name: sum(member["usage"][name] for member in members) for name in ("cost_usd", "cost_incomplete")
    }
    budget = f" of ${group['max_budget_usd']:.2f}" if group["max_budget_usd"] else ""
    output.say(f"{group['id']}  {group['title']}  ({output.cost(spent)}{budget})")
    rows = [
        (
            m["id"][:8],
            m["agent"],
            m["model"] or "",
            m["state"],
            output.cost(m["usage"]),
            str(m["checkpoints"]["changed"]),
            m["cwd"],
        )
        for m in members
    ]
    output.table(("SESSION", "AGENT", "MODEL", "STATE", "COST", "FILES", "WORKTREE"), rows, "")


@click.command()
@click.argument("tasks", nargs=-1, required=True)
@click.option(
    "--agent",
    "agents",
    multiple=True,
    metavar="NAME[=MODEL]",
    help="Repeat for several agents.  [default: claude]",
)
@click.option("--budget", type=float, metavar="USD", help="The cost limit for the whole group.")
@click.option("--cwd", default=".", type=_FOLDER, metavar="FOLDER")
@_config_options
@output.json_option
def fan(
    tasks: tuple[str, ...],
    agents: tuple[str, ...],
    budget: float | None,
    cwd: str,
    as_json: bool,
    **config: Any,
) -> None:
    """Give each TASK to each agent, every one in its own git worktree and branch. Quote each task."""
    planned = [
        {"agent": agent, "text": text, "config": _given(config) | ({"model": model} if model else {})}
        for text, (agent, _, model) in product(tasks, (name.partition("=") for name in agents or ["claude"]))
    ]
    started = Client(Paths.find(), CHECKOUT_SECONDS).command(
        "fan",
        cwd=os.path.abspath(cwd),
        tasks=planned,
        max_budget_usd=budget,
        environment=spawn.own_environment(),
    )
    (output.as_json if as_json else _show_group)(started)


@click.group(invoke_without_command=True)
@output.json_option
@click.pass_context
def group(context: click.Context, as_json: bool) -> None:
    """List the groups that `pulse fan` started, or act on one."""
    if context.invoked_subcommand:
        return
    groups = observer().request("GET", "/api/groups")
    if as_json:
        output.as_json(groups)
    elif not groups:
        output.say("There is no group. `pulse fan` starts one.")
    else:
        for listed in groups:
            _show_group(listed)


@group.command("send")
@click.argument("name", metavar="GROUP")
@click.argument("text", nargs=-1, required=True)
def send_group(name: str, text: tuple[str, ...]) -> None:
    """Send a message to every session of the group."""
    _show_group(observer().command("send_group", group=name, text=" ".join(text)))


@group.command()
@click.argument("name", metavar="GROUP")
def stop(name: str) -> None:
    """Stop every session of the group."""
    _show_group(observer().command("stop_group", group=name))


@group.command()
@click.argument("name", metavar="GROUP")
@click.argument("usd", type=float, required=False)
def budget(name: str, usd: float | None) -> None:
    """Set the group's budget or, with no amount, remove it."""
    _show_group(observer().command("budget_group", group=name, max_budget_usd=usd))


@group.command()
@click.argument("name", metavar="GROUP")
@click.argument("session")
def keep(name: str, session: str) -> None:
    """Keep one session's worktree, or `none`, and remove the others. Asks before it deletes work or merges."""
    client, choice = (
        Client(Paths.find(), CHECKOUT_SECONDS),
        None if session == "none" else session_id(session),
    )
    kept = client.command("keep", group=name, session=choice)
    while kept["unsaved"]:
        for unsaved in kept["unsaved"]:
            output.say(
                f"Session {unsaved['session'][:8]} has {unsaved['count']} uncommitted: {', '.join(unsaved['files'])}"
            )
        click.confirm("Delete these for good?", abort=True)
        kept = client.command("keep", group=name, session=choice, confirm=kept["confirm"])
    output.say(kept["report"])
    if choice and kept["merge"] and not _offer_merge(client, choice, kept["merge"]):
        output.say(f"To merge it later: pulse group merge {choice[:8]}")


def _offer_merge(client: Client, session: str, plan: dict[str, Any]) -> bool:
    """Returns whether nothing is left to merge."""
    while True:
        more = [f"and {plan['count'] - len(plan['files'])} more"] * (plan["count"] > len(plan["files"]))
        listed = [] if plan["state"] == "merged" else [*plan["files"], *more]
        output.say("\n  ".join([plan["reason"], *listed]))
        if not plan["confirm"]:
            return plan["state"] in ("merged", "nothing")
        try:
            click.confirm(f"{'Commit and merge' if plan['uncommitted'] else 'Merge'} it?", abort=True)
        except click.Abort:
            return False
        plan = client.command("merge", session=session, confirm=plan["confirm"])


@group.command()
@click.argument("session")
def merge(session: str) -> None:
    """Merge a run's work into the branch that you have checked out, if that is clean. Asks first."""
    client, run = Client(Paths.find(), CHECKOUT_SECONDS), session_id(session)
    plan = client.command("plan_merge", session=run)
    output.say(plan["work"])
    if not _offer_merge(client, run, plan):
        raise PulseError("conflict", "Nothing was merged")


COMMANDS = (run, send, interrupt, config, folders, rename, delete, fan, group)
