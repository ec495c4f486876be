"""The `pulse` command. Each subcommand imports what is slow only when it runs."""

import errno
import sys

import click

from observer import VERSION
from observer.cli import (
    admin,
    cards,
    changes,
    completion,
    desk,
    devices,
    follow_ups,
    forks,
    groups,
    output,
    rules,
    scripts,
    sessions,
    tasks,
    usage,
)
from relay.protocol.errors import PulseError

_SECTIONS = {
    "Switching on and off": (*admin.COMMANDS, completion.completion),
    "Devices": devices.COMMANDS,
    "Approvals": cards.COMMANDS + rules.COMMANDS,
    "Sessions": sessions.COMMANDS + usage.COMMANDS,
    "Starting and steering": tasks.COMMANDS + groups.COMMANDS + forks.COMMANDS + desk.COMMANDS,
    "Changes": changes.COMMANDS,
    "While you are away": follow_ups.COMMANDS,
    "For your scripts": scripts.COMMANDS,
}


class _Sectioned(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(f"{command.name:10}", command.get_short_help_str(120)) for command in commands]
                )


@click.group(
    cls=_Sectioned,
    commands=[command for commands in _SECTIONS.values() for command in commands],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(VERSION, prog_name="pulse")
def pulse() -> None:
    """Watch, approve, steer and stop coding agents from your phone. Start with `pulse up`."""


def main() -> None:
    completion.complete_ids(pulse)
    try:
        pulse(prog_name="pulse")
    except PulseError as error:
        sys.exit(output.plain(error.message))
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EROFS):
            raise
        sys.exit(f"Pulse cannot write {error.filename or 'its files'}: {error.strerror}")
