"""The commands for the user's own scripts."""

import os
import sys
import uuid
from collections.abc import Sequence

import click

from observer.cli import follow, output
from observer.cli.follow import INTERRUPTED, TIMED_OUT
from observer.cli.lookup import text_from
from observer.cli.restarts import Reconnector
from observer.system.text import without_escapes
from relay.protocol.errors import PulseError


def _check_timeout(_: click.Context, __: click.Parameter, seconds: float | None) -> float | None:
    if seconds is not None and not 0 < seconds <= 10**8:
        raise click.BadParameter("it must be a number of seconds above 0, and below three years.")
    return seconds


_timeout_option = click.option(
    "--timeout",
    type=float,
    callback=_check_timeout,
    metavar="SECONDS",
    help=f"Give up after this long, with status {TIMED_OUT}.",
)


def _said(text: str) -> dict[str, object]:
    return {"text": without_escapes(text), "cwd": os.getcwd(), "key": uuid.uuid4().hex}


def ask(text: str, options: Sequence[str] = (), timeout: float | None = None) -> str:
    """Returns the user's answer. Raises TimeoutError after `timeout`, and PulseError if they gave none."""
    reply = Reconnector(timeout).request("/api/ask", _said(text) | {"options": options})
    if reply["answer"] is None:
        raise PulseError("conflict", f"The question got no answer. It was {reply['note']}")
    if reply["note"]:
        click.echo(output.plain(f"A note came with the answer: {reply['note']}"), err=True)
    return str(reply["answer"])


@click.command()
@click.argument("session")
@_timeout_option
@output.json_option
def wait(session: str, timeout: float | None, as_json: bool) -> None:
    """Wait until a session's task has ended, and exit with its status, as `pulse run` does."""
    try:
        outcome, view = follow.await_outcome(session, timeout)
    except TimeoutError:
        click.echo(f"The task has not ended after {timeout:g} seconds. It goes on.", err=True)
        sys.exit(TIMED_OUT)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    if as_json:
        output.as_json(follow.result(outcome, view))
    else:
        output.say(f"{outcome}. {view['detail']}" if view["detail"] and outcome != "done" else outcome)
    sys.exit(follow.exit_status(outcome))


@click.command()
@click.argument("text", nargs=-1)
def notify(text: tuple[str, ...]) -> None:
    """Send a notification to your phone. Without TEXT, it is read from standard input."""
    sent = Reconnector().request("/api/notify", _said(text_from(text)))
    if not sent["recipients"]:
        click.echo("It shows in the app, but no device has notifications on.", err=True)


@click.command("ask")
@click.argument("text", nargs=-1)
@click.option("--option", "options", multiple=True, metavar="LABEL", help="An answer to choose. Repeat it.")
@_timeout_option
def ask_command(text: tuple[str, ...], options: tuple[str, ...], timeout: float | None) -> None:
    """Ask a question on your phone, and print the answer. The status is 1 if you decline."""
    try:
        answer = ask(text_from(text), options, timeout)
    except TimeoutError:
        click.echo(f"Nobody answered within {timeout:g} seconds.", err=True)
        sys.exit(TIMED_OUT)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    # A script compares it with its labels, so only a terminal gets it escaped.
    click.echo(output.plain(answer) if sys.stdout.isatty() else answer, color=True)


COMMANDS = (wait, notify, ask_command)
