"""The commands that answer approval requests (cards) and set which calls need one."""

import textwrap
import time
from typing import Any

import click

from observer.cli import output
from observer.cli.lookup import gate_problem, observer, whole_text
from observer.cli.rules import stake_lines
from observer.system.paths import Paths

GATE_LEVELS = {
    "off": "Pulse blocks no calls. The agent's own permission prompts still go to your phone.",
    "risky": "Calls that would lose something wait for your approval.",
    "all": "Every call that is not read-only waits for your approval.",
}


def describe(card: dict[str, Any]) -> str:
    preview = card["preview"]
    left = f", {max(card['expires_at'] - time.time(), 0):.0f} s left" if card["expires_at"] else ""
    left = ", answer in the agent's terminal" if card["status"] == "desk" else left
    left = ", expired" if card["status"] == "expired" else left
    head = f"{card['id']}  {card['tool']} in session {card['session'][:8]} ({card['risk']}{left})"
    asked = card["questions"]
    options = [
        f"{f'{number}.' if asked[1:] else '-'} {option['label']}"
        for number, question in enumerate(asked, 1)
        for option in question["options"]
    ]
    lines = [
        card["reason"] * (not card["stakes"] or card["reason"].startswith("Your rule")),
        *stake_lines(card["stakes"]),
        preview["path"],
        *preview["flags"],
        textwrap.indent(whole_text(card["session"], preview["body"]), "| "),
    ]
    return f"{head}\n" + textwrap.indent("\n".join(filter(None, lines + options)), "  ")


def how_to_continue(card_id: str) -> str:
    return (
        f"Run it with `pulse approve {card_id} --continue`, or leave it denied with `pulse deny {card_id}`."
    )


@click.command()
@output.json_option
def pending(as_json: bool) -> None:
    """List the tool calls, questions and plans that wait for your answer."""
    cards = observer().request("GET", "/api/pending")
    if as_json:
        output.as_json(cards)
        return
    sessions = observer().command("sessions")["sessions"]
    for card in cards:
        output.say(describe(card))
    for session in sessions:
        for expired in session["expired"]:
            output.say(describe(observer().command("card", card=expired["id"])))
            output.say(f"  {how_to_continue(expired['id'])}")
        if session["dialog"]:
            output.say(f"Session {session['id'][:8]} waits in its own terminal: {session['dialog']['text']}")
    if not (cards or any(session["expired"] or session["dialog"] for session in sessions)):
        output.say("Nothing is waiting.")


def _decide(card: dict[str, Any], **decision: object) -> None:
    observer().command("decide", session=card["session"], card=card["id"], digest=card["digest"], **decision)
    output.say(f"Sent {'approval' if decision['approve'] else 'denial'} of the {card['tool']} call.")


@click.command()
@click.argument("card", metavar="ID")
@click.option(
    "--answer", "answers", multiple=True, help="The answer to a question. Pass it once per question."
)
@click.option("--always", is_flag=True, help="Also allow matching calls for the rest of this session.")
@click.option(
    "--continue", "late", is_flag=True, help="If it has expired, approve it once and wake the agent."
)
@click.option(
    "--allow",
    type=click.Choice(["here", "everywhere"]),
    help="Also add a rule to rules.toml that lets this through from now on. It is shown first.",
)
@click.option("--message", "-m", default="", help="A note for the agent.")
@click.option("--mode", help="Also switch the session to manual, acceptEdits, auto or plan.")
def approve(
    card: str,
    answers: tuple[str, ...],
    always: bool,
    late: bool,
    allow: str | None,
    message: str,
    mode: str | None,
) -> None:
    """Approve a request that `pulse pending` lists."""
    if late and (always or allow or message or mode):
        raise click.UsageError(
            "--continue approves the call once, so it does not go with --always, --allow, --mode or -m."
        )
    found = observer().command("card", card=card)
    if late and found["status"] == "expired":
        observer().command("continue", session=found["session"], card=card, digest=found["digest"])
        output.say(f"Approved the {found['tool']} call once, and told the agent to continue.")
        return
    scope = allow and {"here": "in_folder"}.get(allow, allow)
    if scope and found["offer"]:
        output.say(found["offer"][scope])
        click.confirm("Add this to rules.toml?", abort=True)
    _decide(found, approve=True, answers=answers, always=always, allow=scope, note=message, mode=mode)


@click.command()
@click.argument("card", metavar="ID")
@click.option("--message", "-m", default="", help="The reason to give the agent.")
def deny(card: str, message: str) -> None:
    """Deny a request that `pulse pending` lists."""
    found = observer().command("card", card=card)
    if found["status"] == "expired":
        observer().command("dismiss", session=found["session"], card=card)
        output.say(f"The {found['tool']} call stays denied." + " The agent was not told." * bool(message))
    else:
        _decide(found, approve=False, note=message)


@click.command()
@click.argument("level", required=False, type=click.Choice(list(GATE_LEVELS)))
@click.option("--session", help="Set it for this session alone.")
def gate(level: str | None, session: str | None) -> None:
    """Show or set which calls wait for approval."""
    health = observer().request("GET", "/health")
    if session:
        config = {"gate": level} if level else {}
        level = observer().command("config", session=session, config=config)["config"]["gate"]
    elif level:
        observer().command("gate", level=level)
    level = level or health["gate"]
    output.say(f"Gate: {level}. {GATE_LEVELS[level]}")
    if problem := gate_problem(Paths.find()):
        output.say(f"Warning: {problem}")
    if level != "off" and not health["devices"]:
        output.say("Pulse blocks no calls until you pair a device. Run `pulse pair`.")


@click.command()
def away() -> None:
    """Always send notifications and prompts to your phone, until `pulse back`."""
    observer().command("presence", away=True)
    output.say("Notifications and prompts go to your phone until you run `pulse back`.")


@click.command()
def back() -> None:
    """Undo `pulse away`: notify your phone only when you are not using this machine."""
    observer().command("presence", away=False)
    output.say("Pulse again notifies your phone only when you are not using this machine.")


COMMANDS = (pending, approve, deny, gate, away, back)
