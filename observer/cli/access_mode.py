"""Decides how the phone reaches this machine, from flags, settings, the last run or a question."""

import ipaddress
import os
import secrets
import socket
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import click
import psutil

from observer import settings
from observer.cli import daemons, output
from observer.launch import AccessMode, Launch
from observer.system import spawn, tailscale
from observer.system.paths import Paths
from relay.protocol.errors import PulseError
from relay.settings import DEFAULT_PORT, Origin, Origins, Port, Settings, Token, origin_of

T = TypeVar("T")

# What a restarted observer needs of the user's environment. Keys and tokens are never written to disk.
_KEPT = (
    "HOME",
    "PATH",
    "USER",
    "LOGNAME",
    "SHELL",
    "LANG",
    "LC_",
    "TMPDIR",
    "TZ",
    "XDG_",
    "SSL_CERT_",
    "SSH_AUTH_SOCK",
    "DBUS_",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CLAUDE_CONFIG_DIR",
    "CODEX_HOME",
    "PULSE_HOME",
)
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_VIRTUAL_INTERFACES = ("docker", "br-", "bridge", "virbr", "vmnet", "tun", "utun", "tailscale", "wg")

_QUESTION = """How will your phone reach this machine?
  1  Over Tailscale, in HTTPS, from anywhere ({tailscale})
  2  Over this network, in plain HTTP. No notifications, and only for a network that you trust
  3  Not yet: only a browser on this machine
  4  Through my own HTTPS proxy or tunnel
  5  Through a relay that I host"""


@dataclass(frozen=True)
class UpOptions:
    port: int | None = None
    lan: bool = False
    public_url: str | None = None
    relay: str | None = None
    loopback: bool = False
    tailscale: bool = False

    @property
    def mode(self) -> AccessMode | None:
        if self.relay:
            return "relay"
        if self.public_url:
            return "public"
        if self.tailscale:
            return "tailscale"
        return "lan" if self.lan else "loopback" if self.loopback else None


class _LocalRelay(Settings):
    """Those of a relay's settings that apply to the one that `pulse up` starts."""

    port: Port | None = None
    auth_token: Token | None = None
    public_url: Origin | None = None
    allowed_origins: Origins = []


def is_interactive() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def with_users_help(step: Callable[[], T]) -> T:
    """On a terminal, a step that fails says what it needs, and is tried again once the user has seen to that."""
    while True:
        try:
            return step()
        except PulseError as error:
            if not is_interactive():
                raise
            output.say(f"\n{error.message}")
            click.prompt(
                "Press Enter when that is done, or Ctrl-C to give up", default="", show_default=False
            )


def _ask_origin(question: str) -> str:
    while True:
        try:
            return _checked(click.prompt(question))
        except PulseError as error:
            click.echo(error.message)


def _ask(options: UpOptions) -> UpOptions:
    is_found = tailscale.find() is not None
    click.echo(_QUESTION.format(tailscale="found on this machine" if is_found else "not installed yet"))
    match click.prompt("Choose", type=click.IntRange(1, 5), default=1 if is_found else 3):
        case 1:
            return replace(options, tailscale=True)
        case 2:
            return replace(options, lan=True)
        case 4:
            return replace(options, public_url=_ask_origin("Public URL"))
        case 5:
            return replace(options, relay=_ask_origin("Relay URL"))
        case _:
            return replace(options, loopback=True)


def _lan_address() -> str:
    states = psutil.net_if_stats()
    found = [
        (name.startswith(_VIRTUAL_INTERFACES), not address.is_private, str(address))
        for name, entries in psutil.net_if_addrs().items()
        for address in (ipaddress.ip_address(e.address) for e in entries if e.family == socket.AF_INET)
        if name in states and states[name].isup and not (address.is_loopback or address.is_link_local)
    ]
    if not found:
        raise PulseError("failed", "This machine is on no network. Connect it, or run `pulse up --loopback`")
    return min(found)[2]


def _checked(url: str) -> str:
    try:
        return origin_of(url)
    except ValueError as error:
        raise PulseError("invalid", f"Cannot use {url}: {error}") from None


def _remembered(options: UpOptions, last: Launch) -> UpOptions:
    return replace(
        options,
        lan=last.way_in == "lan",
        loopback=last.way_in == "loopback",
        tailscale=last.way_in == "tailscale",
        public_url=last.app_url if last.way_in in ("public", "relay") else None,
        relay=last.relay_url if last.way_in == "relay" else None,
    )


def _local_token(local: _LocalRelay, last: Launch | None) -> str:
    if local.auth_token:
        return local.auth_token.get_secret_value()
    return last.token if last and last.way_in != "relay" else secrets.token_urlsafe(32)


def _remote_token(given: str | None, url: str, paths: Paths, last: Launch | None) -> str:
    if given:
        return given
    # A token belongs to one relay, and is never shown to another.
    if last and last.relay_url == url:
        return last.token
    if is_interactive():
        return str(click.prompt("The relay's AUTH_TOKEN", hide_input=True))
    raise PulseError(
        "invalid",
        f"Set SIDECAR_AUTH_TOKEN to that relay's AUTH_TOKEN, in the environment or {paths.env_file}",
    )


def _app_url(options: UpOptions, port: int, relay_url: str, last: Launch | None) -> str:
    if options.tailscale:
        if last and last.way_in == "tailscale":
            return with_users_help(lambda: tailscale.choose_url([relay_url, last.relay_url], last.app_url))
        return with_users_help(lambda: tailscale.choose_url([relay_url], None))
    if options.lan:
        return f"http://{_lan_address()}:{port}"
    # A passkey needs a name, so 127.0.0.1 will not do.
    return options.public_url or (relay_url if options.relay else f"http://localhost:{port}")


def _kept_environment() -> dict[str, str]:
    """A proxy's address with an `@` holds a password."""
    return {
        name: value
        for name, value in os.environ.items()
        if name.startswith(_KEPT) or (name.upper() in _PROXIES and "@" not in value)
    }


def plan(paths: Paths, options: UpOptions, last: Launch | None) -> Launch:
    own = settings.load(settings.ObserverSettings, paths)
    local = settings.load(_LocalRelay, paths)
    warnings = settings.unknown_keys(paths)
    if options.mode is None:
        options = replace(options, relay=own.relay_url, public_url=local.public_url)
    if options.mode is None:
        options = _remembered(options, last) if last else _ask(options) if is_interactive() else options
    port = options.port or local.port or (last.port if last else DEFAULT_PORT)
    relay_url = _checked(options.relay) if options.relay else f"http://127.0.0.1:{port}"
    app_url = _checked(_app_url(options, port, relay_url, last))
    return Launch(
        way_in=options.mode or "loopback",
        port=port,
        app_url=app_url,
        first_address=last.first_address if last else "",
        relay_url=relay_url,
        token=_remote_token(own.auth_token, relay_url, paths, last)
        if options.relay
        else _local_token(local, last),
        allowed_origins=local.allowed_origins,
        approval_timeout=own.approval_timeout,
        retention_days=None if warnings else own.retention_days,
        warnings=warnings,
        options=own.options(),
        command=spawn.command(daemons.OBSERVER_MODULE, str(paths.state), str(paths.config)),
        environment=_kept_environment(),
        code=spawn.code_version(paths.config),
    )
