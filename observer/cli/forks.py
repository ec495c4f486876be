"""The commands that go on from an earlier point of a conversation."""

import click

from observer.cli import output
from observer.cli.lookup import observer, opened_session
from observer.system.text import count_of
from relay.protocol.errors import PulseError


def _go_on(kind: str, name: str, text: tuple[str, ...], back: int) -> None:
    session = opened_session(name)
    prompts = observer().command("plan_fork", session=session)["prompts"]
    if back > len(prompts):
        raise PulseError("invalid", f"This conversation can go back by {count_of(len(prompts), 'prompt')}")
    before = prompts[back - 1]["seq"] if back else None
    output.say(observer().command(kind, session=session, text=" ".join(text), before=before)["session"])


@click.command()
@click.argument("session")
@click.argument("text", nargs=-1, required=True)
@click.option("--back", type=click.IntRange(0), default=0, metavar="N", help="Leave out the last N prompts.")
def fork(session: str, text: tuple[str, ...], back: int) -> None:
    """Send a message to a copy of a conversation. Prints the new session's id."""
    _go_on("fork", session, text, back)


@click.command()
@click.argument("session")
@click.argument("text", nargs=-1, required=True)
@click.option("--back", type=click.IntRange(1), default=1, metavar="N", help="Drop N prompts.  [default: 1]")
def rewind(session: str, text: tuple[str, ...], back: int) -> None:
    """Send a message in place of a conversation's last prompt. Files stay as they are."""
    _go_on("rewind", session, text, back)


COMMANDS = (fork, rewind)
