"""Publishes the local relay on the user's tailnet, through `tailscale serve`.

Pulse takes an HTTPS port that nothing else uses, since any page on the app's origin could read its keys.
The commands are those of https://tailscale.com/docs/reference/tailscale-cli/serve, for version 1.52 and newer.
"""

import itertools
import json
import os
import shutil
import subprocess
from typing import Any
from urllib.parse import urlsplit

from observer.system import platform
from relay.protocol.errors import PulseError

WAIT_SECONDS = 30

# By the words with which the command fails.
_FIXES = {
    "failed to connect to local": "Open the Tailscale app or, on Linux, run `sudo systemctl start tailscaled`",
    "Access denied": "Allow your user to change its settings: `sudo tailscale set --operator=$USER`",
    "flag provided but not defined": "Update Tailscale to 1.52 or newer",
}


def find() -> str | None:
    return shutil.which("tailscale") or shutil.which(platform.current.tailscale_app or "")


def _run(*arguments: str) -> str:
    program = find()
    if program is None:
        raise PulseError(
            "failed", "Tailscale is not installed. Get it from https://tailscale.com/download, and log in"
        )
    command = f"`tailscale {' '.join(arguments)}`"
    try:
        ran = subprocess.run(
            [program, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=WAIT_SECONDS,
            # The macOS app otherwise guesses from TERM and SHLVL whether to open its window instead.
            env={**os.environ, "TAILSCALE_BE_CLI": "1"},
        )
    except subprocess.TimeoutExpired:
        raise PulseError(
            "failed", f"{command} did not finish. Run it yourself to see what it needs"
        ) from None
    if ran.returncode:
        said = (ran.stderr or ran.stdout).strip()
        for sign, fix in _FIXES.items():
            if sign in said:
                raise PulseError("failed", f"{command} failed: {said.splitlines()[0]}\n{fix}")
        raise PulseError("failed", f"{command} failed: {said}")
    return ran.stdout


def _read(*arguments: str) -> dict[str, Any]:
    try:
        return dict(json.loads(_run(*arguments, "--json")) or {})
    except (ValueError, TypeError):
        raise PulseError(
            "failed", f"`tailscale {' '.join(arguments)}` gave no JSON. Update Tailscale"
        ) from None


def _own_name() -> str:
    status = _read("status")
    state = status.get("BackendState")
    if state == "NeedsMachineAuth":
        raise PulseError(
            "failed", "Your tailnet must approve this machine, at https://login.tailscale.com/admin/machines"
        )
    if state != "Running":
        raise PulseError(
            "failed",
            f"Tailscale is not connected ({state}). Run `tailscale up`, with sudo on Linux, or connect in its app",
        )
    name = str(status["Self"]["DNSName"]).removesuffix(".")
    if name not in (status.get("CertDomains") or []):
        raise PulseError(
            "failed",
            "Your tailnet issues no HTTPS certificates. Switch on MagicDNS and HTTPS at "
            "https://login.tailscale.com/admin/dns",
        )
    return name


def phone_advice() -> str:
    """What a phone still needs in order to reach this machine, as far as the tailnet shows."""
    peers = (_read("status").get("Peer") or {}).values()
    phones = [peer for peer in peers if peer.get("OS") in ("iOS", "android")]
    if not phones:
        return "No phone is on your tailnet. Install Tailscale on yours, and log in to the same account."
    if not any(phone.get("Online") for phone in phones):
        return "No phone on your tailnet is online. Open Tailscale on yours, and connect."
    return ""


def _handlers(config: dict[str, Any], url: str) -> dict[str, Any]:
    return dict(config.get("Web", {}).get(f"{urlsplit(url).hostname}:{_port(url)}", {}).get("Handlers", {}))


def _port(url: str) -> int:
    return urlsplit(url).port or 443


def choose_url(targets: list[str], last_url: str | None) -> str:
    """Picks an HTTPS port without changing anything. A port that serves only one of `targets` is Pulse's own."""
    name, config = _own_name(), _read("serve", "status")
    taken = {
        int(port) for each in (config, *config.get("Foreground", {}).values()) for port in each.get("TCP", {})
    }
    ports = itertools.chain([_port(last_url)] if last_url else [], [443], itertools.count(8443))
    ours = [{"/": {"Proxy": target}} for target in targets]
    urls = (f"https://{name}:{port}".removesuffix(":443") for port in ports)
    return next(url for url in urls if _port(url) not in taken or _handlers(config, url) in ours)


def _serves(url: str, target: str) -> bool:
    return bool(_handlers(_read("serve", "status"), url).get("/") == {"Proxy": target})


def _serve(url: str, target_or_off: str) -> None:
    # Without a path, `off` would remove every handler on the port.
    _run("serve", "--bg", f"--https={_port(url)}", "--set-path=/", target_or_off)


def publish(url: str, target: str) -> None:
    if not _serves(url, target):
        _serve(url, target)


def withdraw(url: str, target: str) -> None:
    if _serves(url, target):
        _serve(url, "off")
