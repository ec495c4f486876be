"""The commands that show what the gate would do, and the user's rules."""

import contextlib
import os
import textwrap
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import click

from observer.cli import output
from observer.cli.lookup import observer
from observer.system.paths import Paths
from relay.protocol.errors import PulseError

if TYPE_CHECKING:
    from observer.approvals.rules_file import RulesFile
    from relay.protocol.base import GateLevel


def stake_lines(stakes: Iterable[Mapping[str, Any]]) -> list[str]:
    return [
        f"- {f'{part}: ' if (part := each['part']) else ''}{each['text']}. "
        + ("Undo covers it." if each["undo"] else "Undo does not cover it.")
        for each in stakes
    ]


def _rules_file() -> "RulesFile":
    from observer.approvals.rules_file import RulesFile

    return RulesFile(Paths.find().rules, [])


@click.command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True)
@click.option(
    "--level", type=click.Choice(["off", "risky", "all"]), help="By default, the machine's gate level."
)
@output.json_option
def explain(command: tuple[str, ...], level: "GateLevel | None", as_json: bool) -> None:
    """Say what the gate would do with a shell command in this folder, and why. It runs nothing."""
    import shlex

    from observer.approvals.explain import explain_command

    if (file := _rules_file()).problems:
        raise PulseError("invalid", file.problems[0])
    try:
        cwd = os.getcwd()
    except FileNotFoundError:
        raise PulseError("not_found", "The current folder has been deleted") from None
    text = command[0] if len(command) == 1 else shlex.join(command)
    with contextlib.suppress(PulseError):
        level = level or observer().request("GET", "/health")["gate"]
    found = explain_command(text, cwd, level or "risky", Paths.find(), file.rules)
    if as_json:
        output.as_json(found)
        return
    output.say(f"{found['outcome'].capitalize()} at level {found['level']} ({found['risk']}).")
    lines = stake_lines(found["stakes"]) or [f"{found['reason']}."]
    output.say(textwrap.indent("\n".join([*lines, *[f"By {found['rule']}."] * bool(found["rule"])]), "  "))


@click.command()
@click.option("--remove", metavar="ID", help="Take this rule out of rules.toml.")
@output.json_option
def rules(remove: str | None, as_json: bool) -> None:
    """List your allow, wait and deny rules."""
    file = _rules_file()
    if remove:
        found = {rule.id for rule in file.rules if rule.id.startswith(remove)}
        if len(found) != 1:
            raise PulseError("not_found", f"{len(found)} rules have an id that starts with {remove}")
        # The observer refuses this to an agent.
        observer().command("remove_rule", rule=found.pop())
        file.refresh()
    listing = file.listing()
    if listing.problem:
        raise PulseError("invalid", listing.problem)
    if as_json:
        output.as_json([rule.model_dump() for rule in listing.rules])
    else:
        rows = [(rule.id[:8], rule.action, rule.text, rule.reason) for rule in listing.rules]
        output.table(("ID", "ACTION", "COVERS", "REASON"), rows, f"There are no rules in {listing.path}.")


COMMANDS = (explain, rules)
