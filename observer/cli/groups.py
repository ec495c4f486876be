"""The commands that run several agents side by side, and keep or merge one's work."""

import os
from itertools import product
from typing import Any

import click

from observer.cli import output
from observer.cli.lookup import observer, session_id
from observer.cli.tasks import config_options, cwd_option, given, patient_observer
from observer.client import Client
from observer.system import spawn
from relay.protocol.errors import PulseError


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
@cwd_option
@config_options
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
        {"agent": agent, "text": text, "config": given(config) | ({"model": model} if model else {})}
        for text, (agent, _, model) in product(tasks, (name.partition("=") for name in agents or ["claude"]))
    ]
    started = patient_observer().command(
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
    client, choice = patient_observer(), None if session == "none" else session_id(session)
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
    client, run = patient_observer(), session_id(session)
    plan = client.command("plan_merge", session=run)
    output.say(plan["work"])
    if not _offer_merge(client, run, plan):
        raise PulseError("conflict", "Nothing was merged")


COMMANDS = (fan, group)
