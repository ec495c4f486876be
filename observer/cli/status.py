"""What `pulse status` finds."""

import json
from typing import Any

from observer.cli import output
from observer.cli.lookup import gate_problem, observer_health
from observer.system import locks
from observer.system.paths import Paths
from relay.protocol.errors import PulseError

_FROM_HEALTH = ("name", "gate", "away", "devices", "earlier_devices", "sleep", "sleep_thwarted")


def _launch(paths: Paths) -> dict[str, Any]:
    """Not through its model, whose import would more than double this command's time."""
    try:
        return dict(json.loads(paths.launch.read_bytes())) if paths.launch.exists() else {}
    except (ValueError, TypeError):
        raise PulseError("failed", f"{paths.launch} is damaged. Delete it and run `pulse up`") from None


def status(paths: Paths) -> dict[str, Any]:
    launch, health = _launch(paths), observer_health(paths) or {}
    relay = locks.running(paths.state, "relay")
    return {
        "on": paths.marker.exists(),
        "observer": {"pid": health.get("pid")},
        "relay": {
            "url": launch.get("relay_url"),
            "pid": relay and relay.pid,
            **health.get("relay", {"connected": False, "problem": "The observer is not running"}),
        },
        "app_url": launch.get("app_url"),
        **{name: health.get(name) for name in _FROM_HEALTH},
        "gate_problem": gate_problem(paths) if paths.marker.exists() else "",
        "warnings": health.get("warnings", []),
    }


def earlier_note(found: dict[str, Any]) -> str:
    count = found["earlier_devices"]
    return f" ({count} from an earlier address must pair again)" if count else ""


def print_status(found: dict[str, Any]) -> None:
    if not found["observer"]["pid"]:
        output.say(
            f"{'The observer is not running' if found['on'] else 'Pulse is off'}. Start it with `pulse up`."
        )
        return
    relay = found["relay"]
    output.say(f"Machine   {found['name']}")
    output.say(f"Observer  running (pid {found['observer']['pid']})")
    output.say(f"Relay     {relay['url']}: {'connected' if relay['connected'] else relay['problem']}")
    output.say(f"App       {found['app_url']}")
    output.say(f"Devices   {found['devices']} paired{earlier_note(found)}")
    output.say(f"Gate      {found['gate']}" + (", and `pulse away` is on" if found["away"] else ""))
    if found["sleep"]:
        output.say(f"Sleep     {found['sleep']}")
    for warning in dict.fromkeys(filter(None, [found["gate_problem"], *found["warnings"]])):
        output.say(f"Warning   {warning}")
