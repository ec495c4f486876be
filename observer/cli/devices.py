"""The commands that pair, list, rename and revoke devices, and the one that names this machine."""

import sys
import time
from typing import Any

import click

from observer.cli import output
from observer.cli.lookup import observer
from relay.protocol.errors import PulseError

# An id may begin with a hyphen.
_TAKES_AN_ID = {"ignore_unknown_options": True, "help_option_names": ["--help"]}


@click.command()
@output.json_option
def pair(as_json: bool) -> None:
    """Show a link and QR code that pair one more device."""
    link = observer().request("POST", "/api/pair")
    if as_json:
        output.as_json(link)
    else:
        output.pairing_code(link["url"])


def _when(at: float | None) -> str:
    return "unknown" if at is None else time.strftime("%Y-%m-%d %H:%M", time.localtime(at))


def _note(device: dict[str, Any]) -> str:
    if device["earlier_address"]:
        return f"Must pair again: it knows only {device['earlier_address']}"
    return ", ".join(["notifications"] * bool(device["switches"]) + ["passkey"] * device["passkey"])


@click.group(invoke_without_command=True)
@output.json_option
@click.pass_context
def devices(context: click.Context, as_json: bool) -> None:
    """List the paired devices, or rename or revoke one."""
    if context.invoked_subcommand:
        return
    paired = observer().request("GET", "/api/devices")
    if as_json:
        output.as_json(paired)
        return
    rows = [(d["id"][:8], d["name"], _when(d["paired_at"]), _when(d["seen_at"]), _note(d)) for d in paired]
    output.table(
        ("ID", "NAME", "PAIRED", "LAST SEEN", "NOTES"), rows, "No device is paired. Run `pulse pair`."
    )


def _find(given: str) -> dict[str, Any]:
    paired: list[dict[str, Any]] = observer().request("GET", "/api/devices")
    named = [d for d in paired if d["name"].casefold() == given.casefold()]
    match named or [d for d in paired if given and d["id"].startswith(given)]:
        case []:
            raise PulseError("not_found", "No device has that id or name. `pulse devices` lists them")
        case [device]:
            return device
        case several:
            raise PulseError("invalid", f"{given} could be any of {', '.join(d['name'] for d in several)}")


@devices.command(context_settings=_TAKES_AN_ID)
@click.argument("device")
def revoke(device: str) -> None:
    """Unpair a device, given by its name or id, and rotate the encryption key that it had."""
    found = _find(device)
    observer().command("revoke_device", device=found["id"])
    output.say(f"Revoked {found['name']}.")


@devices.command(context_settings=_TAKES_AN_ID)
@click.argument("device")
@click.argument("name", nargs=-1, required=True)
def rename(device: str, name: tuple[str, ...]) -> None:
    """Rename a device, given by its name or id."""
    found = _find(device)
    observer().command("rename_device", device=found["id"], name=" ".join(name))
    output.say(f"Renamed {found['name']} to {_find(found['id'])['name']}.")


@click.command("name")
@click.argument("name", nargs=-1)
@click.option("--reset", is_flag=True, help="Go back to the host's name.")
def name_machine(name: tuple[str, ...], reset: bool) -> None:
    """Show or set this machine's name, which the app and notifications use."""
    if name and reset:
        raise click.UsageError("Give a name or --reset, not both.")
    if name or reset:
        observer().command("rename_machine", name=None if reset else " ".join(name))
    output.say(observer().request("GET", "/health")["name"])


def subscribed() -> list[dict[str, Any]]:
    """The devices that get pushes, or did until something went wrong."""
    paired = observer().request("GET", "/api/devices")
    return [d for d in paired if (d["switches"] or d["push_problem"]) and not d["earlier_address"]]


@click.command("test-push")
def test_push() -> None:
    """Send a test notification to every device that has switched them on."""
    observer().command("test_push")
    tried = subscribed()
    rows = [(device["name"], device["push_problem"] or "Accepted by the push service.") for device in tried]
    output.table(("DEVICE", "RESULT"), rows, "No device has switched notifications on.")
    sys.exit(any(device["push_problem"] for device in tried))


COMMANDS = (pair, devices, name_machine, test_push)
