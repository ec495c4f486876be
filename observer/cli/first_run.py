"""On a terminal, `pulse up` stays with the user until a device is paired, notified and has answered a card."""

import select
import sys
import termios
import time
from collections.abc import Callable
from typing import Any

from observer.cli import output
from observer.cli.scripts import ask
from observer.client import Client
from observer.devices.keyring import LINK_SECONDS
from observer.launch import Launch
from relay.protocol.errors import PulseError

POLL_SECONDS = 0.25
NOTIFICATIONS_SECONDS = 300
CARD_SECONDS = 120

Device = dict[str, Any]


def _await_device(client: Client, seconds: float, is_wanted: Callable[[Device], object]) -> Device | None:
    """None if the time runs out, or the user presses Enter."""
    deadline = time.time() + seconds
    while time.time() < deadline:
        for device in client.request("GET", "/api/devices"):
            if not device["earlier_address"] and is_wanted(device):
                return dict(device)
        if select.select([sys.stdin], [], [], POLL_SECONDS)[0]:
            sys.stdin.readline()
            break
    return None


def _test_notification(client: Client, launch: Launch, name: str) -> None:
    if not launch.address.startswith(("https:", "http://localhost:")):
        output.say("Notifications need HTTPS, so you will see cards only while the app is open.")
        return
    output.say(f"Switch notifications on in the app on {name}. Enter skips this.")
    if not _await_device(client, NOTIFICATIONS_SECONDS, lambda device: device["switches"]):
        output.say(
            "Notifications are off. The app's Settings switch them on, and `pulse test-push` tries them."
        )
        return
    client.command("test_push")
    problems = [d["push_problem"] for d in client.request("GET", "/api/devices") if d["name"] == name]
    if any(problems):
        output.say(f"The test notification failed. {problems[0]} `pulse test-push` tries again.")
    else:
        output.say("The push service has accepted a test notification.")


def _test_card(name: str) -> None:
    output.say(f"A test card is waiting in the app on {name}. Answer it there.")
    try:
        ask("This is a test. Whatever your agents ask will look like this.", ["It works"], CARD_SECONDS)
    except TimeoutError:
        output.say(
            "The test card got no answer. Pulse is on, and `pulse doctor` checks the way to the device."
        )
    except PulseError as error:
        output.say(f"{error.message}. Pulse is on.")
    else:
        output.say("Your answer has arrived. Run `claude` as usual, or try `pulse demo`.")


def guide(client: Client, launch: Launch) -> None:
    # An Enter too many at an earlier question must not skip a step.
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    try:
        output.say("\nWaiting for a device to pair. Enter or Ctrl-C stops waiting, and Pulse stays on.")
        device = _await_device(client, LINK_SECONDS, lambda _: True)
        if device is None:
            output.say("No device is paired yet. Pulse is on, and `pulse pair` shows a new code.")
            return
        output.say(f"Paired with {device['name']}.")
        _test_notification(client, launch, device["name"])
        _test_card(device["name"])
    except KeyboardInterrupt:
        output.say("\nPulse stays on. `pulse pair` shows a new code, and `pulse down` switches it off.")
