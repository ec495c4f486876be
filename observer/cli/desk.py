"""The commands that put a session in this terminal."""

import os
import re
import shutil
import signal
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NoReturn

import click

from observer.cli import output
from observer.cli.lookup import observer, opened_session
from observer.system import spawn
from relay.protocol.errors import PulseError

# With these, Claude Code opens no conversation in this terminal, or runs no hooks. A conversation that it resumes
# would become a second session under `pulse term`, apart from the first one's history.
_PLAIN_OPTIONS = re.compile(
    r"-[a-z]*[phvcr][a-z]*|--(print|help|version|bg|background|cloud|desktop|tmux|bare|safe-mode|resume|continue)(=.*)?"
)


def _this_terminal() -> dict[str, object]:
    size = shutil.get_terminal_size((100, 40))
    return {
        "environment": {"TERM": "xterm-256color", **spawn.own_environment()},
        "rows": max(size.lines, 2),
        "columns": max(size.columns, 10),
    }


def _become(command: Sequence[str], environment: Mapping[str, str] = os.environ) -> NoReturn:
    # Python ignores this signal, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execvpe(command[0], list(command), environment)
    except OSError as error:
        raise PulseError("not_found", f"Cannot run {command[0]}: {error.strerror}") from None


def opens_conversation(arguments: Sequence[str]) -> bool:
    """Any lower-case word that follows no option counts as a subcommand, since each release adds some."""
    return not any(
        _PLAIN_OPTIONS.fullmatch(word) or (re.fullmatch(r"[a-z][a-z-]*", word) and not before.startswith("-"))
        for before, word in zip(("", *arguments), arguments, strict=False)
    )


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1)
@click.option("--detach", is_flag=True, help="Print the session's id and return.")
@click.option("--alias", is_flag=True, hidden=True, help="Run it plainly where Pulse has nothing to add.")
def term(command: tuple[str, ...], detach: bool, alias: bool) -> None:
    """Run `claude`, or another command, in a terminal that the phone can see and type in. Ctrl-] detaches."""
    from observer.cli import terminal

    command = command or ("claude",)
    if alias and not opens_conversation(command[1:]):
        _become(command)
    request = {"argv": command, "cwd": os.getcwd(), "wait": not detach, **_this_terminal()}
    try:
        opened = observer().request("POST", "/api/terminal", request)
    except PulseError as error:
        if not alias:
            raise
        output.say(f"Running without `pulse term`. {error.message}.")
        _become(command)
    if detach:
        output.say(opened["session"])
    else:
        sys.exit(terminal.attach(opened["session"], Path(opened["folder"])))


@click.command()
@click.argument("session")
def attach(session: str) -> None:
    """Return to a session of `pulse term`. Works while Pulse is off."""
    from observer.cli import terminal

    sys.exit(terminal.attach(*terminal.find(session)))


@click.command()
@click.argument("session")
@click.option("--yes", "-y", is_flag=True, help="Do not ask before closing it where it runs now.")
def resume(session: str, yes: bool) -> None:
    """Continue a session in this terminal, wherever it ran before."""
    from observer.cli import terminal

    name = opened_session(session)
    if not (os.isatty(0) and os.isatty(1)):
        raise PulseError(
            "invalid", "`pulse resume` needs a terminal. From a script, use `pulse run --resume`"
        )
    request = {"session": name, "wait": True, **_this_terminal()}
    answer = observer().request("POST", "/api/resume", request)
    while "ends" in answer:
        output.say("\n  ".join(["This session is still open. If you resume it here:", *answer["ends"]]))
        if not yes:
            click.confirm("Resume it here?", abort=True)
        answer = observer().request("POST", "/api/resume", request | {"confirm": answer["confirm"]})
    if "command" in answer:
        os.chdir(answer["cwd"])
        _become(answer["command"], {**os.environ, "PWD": answer["cwd"], **answer["environment"]})
    sys.exit(terminal.attach(name, Path(answer["folder"])))


COMMANDS = (term, attach, resume)
