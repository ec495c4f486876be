"""Shell completion. Click completes commands and options, and the observer is asked for ids and names."""

import os
import shlex
from collections.abc import Callable, Iterable

import click
from click.shell_completion import CompletionItem, get_completion_class

from observer.cli import output
from observer.client import Client
from observer.system.paths import Paths
from relay.protocol.errors import PulseError

# The shell is frozen meanwhile.
ANSWER_SECONDS = 1

# Values, each with what describes it.
Values = Iterable[tuple[str, str]]
Source = Callable[[Client], Values]


def _devices(client: Client) -> Values:
    for each in client.request("GET", "/api/devices"):
        yield each["name"], each["id"]
        yield each["id"], each["name"]


def _modes(client: Client) -> Values:
    for offer in client.command("places")["capabilities"].values():
        yield from ((each["value"], each["description"]) for each in offer["permission_modes"])


# By the name of the argument or option that takes such a value.
_SOURCES: dict[str, Source] = {
    "session": lambda client: (
        (each["id"], f"{each['state']}: {each['title'] or each['cwd']}")
        for each in client.command("sessions")["sessions"]
    ),
    "card": lambda client: (
        (each["id"], f"{each['tool']}: {each['preview']['body']['text']}")
        for each in client.request("GET", "/api/pending")
    ),
    "device": _devices,
    "agent": lambda client: ((each["value"], each["label"]) for each in client.command("places")["agents"]),
    "permission_mode": _modes,
}
_SOURCES["resume"] = _SOURCES["session"]
_SOURCES["agents"] = _SOURCES["agent"]


class _Known(click.types.StringParamType):
    def __init__(self, source: Source) -> None:
        self._source = source

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        try:
            found = list(self._source(Client(Paths.find(), timeout=ANSWER_SECONDS)))
        except PulseError:
            return []
        # Bash alone puts a value on the command line as it is, and a device's name can hold anything.
        quote = shlex.quote if os.environ.get("_PULSE_COMPLETE") == "bash_complete" else str
        return [
            # The shell reads one field a line, so an agent's text must not break a line.
            CompletionItem(quote(name), help=output.plain(" ".join(words.split())[:60]))
            for name, words in found
            if name.startswith(incomplete)
        ]


def complete_ids(command: click.Command) -> None:
    """Makes the command and those under it complete the ids and names that they take."""
    for parameter in command.params:
        if parameter.name in _SOURCES and parameter.type is click.STRING:
            parameter.type = _Known(_SOURCES[parameter.name])
    if isinstance(command, click.Group):
        for each in command.commands.values():
            complete_ids(each)


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that makes a shell complete commands, options, ids and names.

    \b
    bash 4.4+, in ~/.bashrc:            eval "$(pulse completion bash)"
    zsh, in ~/.zshrc after compinit:    eval "$(pulse completion zsh)"
    fish, in config.fish:               pulse completion fish | source
    """
    completer = get_completion_class(shell)
    assert completer is not None
    click.echo(completer(context.find_root().command, {}, "pulse", "_PULSE_COMPLETE").source())
