"""The commands that install, start, stop and check Pulse."""

import signal
import sys

import click

from observer.cli import output
from observer.system.paths import Paths


@click.command()
@click.option("--port", type=click.IntRange(1, 65535), help="The local relay's port.  [default: 3001]")
@click.option("--lan", is_flag=True, help="Plain HTTP on your network. Only for a network that you trust.")
@click.option("--tailscale", is_flag=True, help="HTTPS on your tailnet, through `tailscale serve`.")
@click.option("--public-url", metavar="URL", help="The app's public URL, behind your proxy or tunnel.")
@click.option("--relay", metavar="URL", help="Use a relay that runs elsewhere. Needs SIDECAR_AUTH_TOKEN.")
@click.option("--loopback", is_flag=True, help="Listen on this machine only.")
@click.option("--autostart/--no-autostart", default=None, help="Run Pulse from login on, or stop doing so.")
@click.option(
    "--alias/--no-alias", default=None, help="Make your shell run `claude` under `pulse term`, or not."
)
@click.option("--codex-hook/--no-codex-hook", default=None, help="Gate the `codex` that you start, or not.")
def up(
    port: int | None,
    lan: bool,
    tailscale: bool,
    public_url: str | None,
    relay: str | None,
    loopback: bool,
    autostart: bool | None,
    alias: bool | None,
    codex_hook: bool | None,
) -> None:
    """Install the hooks, start Pulse and show a pairing code. Options are remembered.

    On a terminal, with no device paired, it then waits for one, and sends it a test notification and a test card.
    """
    from observer.cli import access_mode, up_down

    if lan + loopback + tailscale + bool(public_url or relay) > 1:
        raise click.UsageError(
            "Pass only one of --loopback, --lan, --tailscale, and --public-url or --relay."
        )
    up_down.up(
        Paths.find(),
        access_mode.UpOptions(port, lan, public_url, relay, loopback, tailscale),
        autostart,
        alias,
        codex_hook,
    )


@click.command()
def down() -> None:
    """Switch Pulse off. Claude Code then behaves as if it had never been installed."""
    from observer.cli import up_down

    output.say(up_down.down(Paths.find()))


@click.command("status")
@output.json_option
def show_status(as_json: bool) -> None:
    """Show whether Pulse is running, connected and gating."""
    from observer.cli.status import print_status, status

    found = status(Paths.find())
    if as_json:
        output.as_json(found)
    else:
        print_status(found)


@click.command("doctor")
def diagnose() -> None:
    """Diagnose the installation, and say how to fix each problem."""
    from observer.cli import doctor

    sys.exit(0 if doctor.run(Paths.find()) else 1)


@click.command()
@click.option("--fast", is_flag=True, help="Leave out the pauses.")
def demo(fast: bool) -> None:
    """Play a labelled demo session through the real hooks. It needs no agent and no login.

    Run `pulse up` first. The session changes files in a temporary folder. On a terminal, with a device paired, that
    folder stays until Ctrl-C, so that you can undo and redo the changes.
    """
    from observer.demo import story

    endings = (signal.SIGINT, signal.SIGHUP, signal.SIGTERM)

    def end(*_: object) -> None:
        # A terminal that closes can hang up twice, and the second must not cut the clearing away short.
        for number in endings:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in endings:
        signal.signal(number, end)
    story.play(Paths.find(), output.say, pace=0 if fast else 1, stays=sys.stdout.isatty())


@click.command()
@click.option("--verify", "verifying", is_flag=True, help="Check the installation and change nothing.")
@click.option("--remove", "removing", is_flag=True, help="Remove Pulse from your agents' settings.")
def install(verifying: bool, removing: bool) -> None:
    """Install Pulse in Claude Code's settings."""
    from observer.install import installer

    if verifying and removing:
        raise click.UsageError("Choose --verify or --remove.")
    output.say(installer.run(verifying=verifying, removing=removing))


@click.command()
def relay() -> None:
    """Run only the relay server, in the foreground. Needs AUTH_TOKEN."""
    from observer import settings
    from relay.main import run_relay
    from relay.settings import RelaySettings

    run_relay(settings.load(RelaySettings, Paths.find()))


@click.command()
def commander() -> None:
    """Serve only the phone app, in the foreground, for the relay at PUBLIC_URL."""
    from observer import settings
    from relay.main import run_commander
    from relay.settings import CommanderSettings

    run_commander(settings.load(CommanderSettings, Paths.find()))


COMMANDS = (up, down, show_status, diagnose, demo, install, relay, commander)
