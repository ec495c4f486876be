"""Switches Pulse on and off."""

import contextlib
import os
import shutil
from urllib.parse import urlsplit

import click

from observer import local_relay
from observer.cli import access_mode, daemons, output
from observer.cli.cards import GATE_LEVELS
from observer.cli.lookup import gate_problem, observer_health
from observer.client import Client
from observer.install import alias, codex, installer
from observer.launch import Launch
from observer.system import locks, platform, spawn, tailscale, user_service
from observer.system.paths import Paths
from relay.protocol.errors import PulseError

CONNECT_SECONDS = 12

_NOTES = {
    "loopback": "Only a browser on this machine can open that link. For a phone, run `pulse up --tailscale`, or "
    "`pulse up --lan` on a network that you trust, or see `pulse up --help`.",
    "tailscale": "The phone must be on your tailnet. The first visit can be slow, while a certificate is issued.",
    "public": "Point your proxy or tunnel at {relay_url}, with WebSockets allowed. Whoever runs it can alter the "
    "app and steal its encryption keys.",
    "relay": "Whoever serves the app at {app_url} can steal its encryption keys, so use a host that you control.",
}
_PLAIN_HTTP = (
    "This is plain HTTP. Anyone who can tamper with this network could alter the app and steal its keys, "
    "so use it only on a network that you trust."
)
_ALIAS_OFFER = """
Outside tmux, your phone can only pass notes to a plain `claude`. Under `pulse term` it also has true turns,
slash commands and the live screen, and closing the window leaves the session running.
An alias can do that for you. It leaves `claude -p`, pipes and subcommands alone.
Add it to {file}?"""
_CODEX_OFFER = """
In a `codex` that you start, Pulse can hold only what Codex itself asks about. With a hook, the gate and your rules
reach its other calls too. The hook does nothing while Pulse is off, and Codex will ask you to trust it.
Add it to {file}?"""


def _check_caller(paths: Paths) -> None:
    """An observed agent may not switch its own gate off."""
    try:
        Client(paths, timeout=3).request("POST", "/api/up")
    except PulseError as error:
        if error.code == "forbidden":
            raise


def _stale(paths: Paths, launch: Launch, last: Launch | None) -> tuple[str, ...]:
    """The programs that run with old settings or old code, that hang, or that cannot reach the user's logins."""
    if last is None or launch.model_copy(update={"environment": last.environment}) != last:
        return daemons.ALL
    stale = []
    if locks.running(paths.state, "observer"):
        health = observer_health(paths) if daemons.wait(5, lambda: observer_health(paths)) else None
        if not health or (health.get("started_by_service") and not platform.current.service_has_logins):
            stale.append("observer")
    if locks.is_ready(paths.state, "relay") and not daemons.wait(5, lambda: local_relay.answers(launch)):
        stale.append("relay")
    return tuple(stale)


def _run(paths: Paths, launch: Launch, last: Launch | None) -> None:
    stale = _stale(paths, launch, last)
    if last and (last.app_url, last.relay_url) != (launch.app_url, launch.relay_url):
        _withdraw(last)
    launch.write(paths)
    daemons.stop(paths, *stale)
    was_on = paths.marker.exists()
    paths.marker.touch()
    try:
        daemons.start(paths, launch, spawn.own_environment())
        # Only now is the port known to be Pulse's, and safe to publish.
        if launch.way_in == "tailscale":
            access_mode.with_users_help(lambda: tailscale.publish(launch.app_url, launch.relay_url))
    except (PulseError, click.Abort):
        if not was_on:
            _switch_off(paths)
        raise


def _withdraw(launch: Launch) -> None:
    """Stops publishing on the tailnet, which would otherwise reach whatever takes the relay's port next."""
    if launch.way_in == "tailscale":
        try:
            tailscale.withdraw(launch.app_url, launch.relay_url)
        except PulseError as error:
            output.say(f"Warning: Tailscale may still serve {launch.app_url}. {error.message}")


def up(
    paths: Paths,
    options: access_mode.UpOptions,
    autostart: bool | None = None,
    wants_alias: bool | None = None,
    wants_codex_hook: bool | None = None,
) -> None:
    paths.create()
    client = Client(paths)
    with locks.startup_lock(paths.state):
        _check_caller(paths)
        last = Launch.read(paths) if paths.launch.exists() else None
        if last is None:
            daemons.await_leftovers(paths)
        launch = access_mode.plan(paths, options, last)
        for warning in launch.warnings:
            output.say(f"Warning: {warning}")
        daemons.check_port(paths, launch, last)
        level = _ask_gate() if last is None and access_mode.is_interactive() else None
        for line in installer.install(paths):
            output.say(line)
        # The answer is kept, so the observer and the report need not each start Claude Code for it.
        gate_problem(paths)
        _run(paths, launch, last)
        client.request("POST", "/api/up", {"environment": spawn.own_environment()})
        if level:
            client.command("gate", level=level)
        daemons.wait(CONNECT_SECONDS, lambda: _has_answered(client.request("GET", "/health")["relay"]))
    # The service takes the same lock to stop.
    _set_autostart(paths, autostart, has_new_code=last is None or last.code != launch.code)
    _set_alias(paths, wants_alias)
    _set_codex_hook(paths, wants_codex_hook)
    _report(paths, launch, last)
    if access_mode.is_interactive() and not client.request("GET", "/health")["devices"]:
        from observer.cli import first_run

        first_run.guide(client, launch)


def _has_answered(relay: dict[str, object]) -> bool:
    return bool(relay["connected"] or relay["refused"])


def _set_autostart(paths: Paths, wanted: bool | None, has_new_code: bool) -> None:
    is_outdated = user_service.is_outdated(paths)
    if wanted is False or is_outdated or has_new_code:
        daemons.dismiss_service(paths)
    if wanted or (wanted is None and is_outdated):
        try:
            user_service.install(paths)
        except PulseError as error:
            raise PulseError("failed", f"Pulse is on, but will not start at login. {error.message}") from None
        output.say(f"Pulse starts at login, through {user_service.location()}.")
    elif wanted is False:
        user_service.remove(paths)
        output.say("Pulse no longer starts at login.")
    if user_service.location().exists() and not locks.running(paths.state, "service"):
        try:
            user_service.start()
        except PulseError as error:
            output.say(f"Warning: the user service will not run until your next login. {error.message}")
        else:
            daemons.wait(daemons.STOP_SECONDS, lambda: locks.running(paths.state, "service"))


def _set_alias(paths: Paths, wanted: bool | None) -> None:
    # Whoever works in tmux has no use for it.
    if (
        wanted is None
        and access_mode.is_interactive()
        and not (alias.is_decided(paths) or "TMUX" in os.environ)
    ):
        with contextlib.suppress(PulseError):
            wanted = click.confirm(_ALIAS_OFFER.format(file=alias.startup_file()))
    try:
        if wanted is None:
            alias.refresh(paths)
        else:
            for line in [alias.add(paths)] if wanted else alias.remove(paths):
                output.say(line)
    except PulseError as error:
        output.say(f"Warning: the alias was not changed. {error.message}.")


def _set_codex_hook(paths: Paths, wanted: bool | None) -> None:
    if wanted is None and codex.is_installed():
        wanted = True
    if wanted is None:
        if paths.codex_offered.exists() or not (access_mode.is_interactive() and shutil.which("codex")):
            return
        wanted = click.confirm(_CODEX_OFFER.format(file=codex.hooks_path()))
    try:
        for line in codex.install(paths) if wanted else codex.remove():
            output.say(line)
        paths.codex_offered.touch()
    except PulseError as error:
        output.say(f"Warning: Codex's hook was not changed. {error.message}")
    except OSError as error:
        output.say(f"Warning: Pulse may ask about Codex's hook again ({error.strerror}).")


def _report(paths: Paths, launch: Launch, last: Launch | None) -> None:
    client = Client(paths)
    found = client.request("GET", "/health")
    if last and last.address != launch.address and found["earlier_devices"]:
        output.say(
            f"Pulse has moved from {last.address}. A pairing belongs to one address, so devices must pair again."
            + " Until one does, the gate holds nothing." * (not found["devices"])
        )
    if not found["relay"]["connected"]:
        raise PulseError("offline", f"{found['relay']['problem']}. The observer is running and keeps trying")
    output.say(f"Pulse is on, at {launch.app_url}. Gate: {found['gate']}. {GATE_LEVELS[found['gate']]}\n")
    output.pairing_code(client.request("POST", "/api/pair")["url"])
    if note := _NOTES.get(launch.way_in):
        output.say(note.format(app_url=launch.app_url, relay_url=launch.relay_url))
    if launch.way_in == "tailscale" and (advice := tailscale.phone_advice()):
        output.say(advice)
    if _is_exposed(launch.app_url) or _is_exposed(launch.relay_url):
        output.say(_PLAIN_HTTP)
    if problem := gate_problem(paths):
        output.say(f"Warning: {problem}")


def _is_exposed(url: str) -> bool:
    return url.startswith("http:") and urlsplit(url).hostname not in ("localhost", "127.0.0.1", "::1")


def _ask_gate() -> str:
    click.echo("\nWhich calls should wait for your approval, whatever the agent's own mode allows?")
    for level, meaning in GATE_LEVELS.items():
        click.echo(f"  {level:6} {meaning}")
    return str(click.prompt("Choose", type=click.Choice(list(GATE_LEVELS)), default="risky"))


def _switch_off(paths: Paths) -> None:
    # On a read-only disk, deleting fails even for a file that is not there.
    if paths.marker.exists():
        paths.marker.unlink()
    daemons.stop(paths, *daemons.ALL)
    daemons.dismiss_service(paths)


def _switch_off_in_memory(paths: Paths, cause: str) -> str:
    """For a disk that will not give up the marker. The observer stays, to answer every hook with nothing."""
    stuck = f"{paths.marker} cannot be deleted ({cause})"
    try:
        Client(paths, timeout=10).request("POST", "/api/down")
    except PulseError as error:
        if error.code == "forbidden":
            raise
        raise PulseError(
            "failed",
            f"Pulse is still on: {stuck}, and the observer does not answer. Make the disk writable, then run "
            """`pulse down` again. Until then, `claude --settings '{"disableAllHooks": true}'` runs without Pulse.""",
        ) from None
    daemons.stop(paths, "relay")
    return (
        f"Pulse is off, but {stuck}. The observer keeps running only to let every call through, "
        "and exits once the disk is writable."
    )


def down(paths: Paths) -> str:
    """Returns what happened, in words."""
    outcome = "Pulse is off."
    if not paths.state.is_dir():
        return outcome
    with locks.startup_lock(paths.state):
        _check_caller(paths)
        try:
            _switch_off(paths)
        except OSError as error:
            outcome = _switch_off_in_memory(paths, str(error.strerror))
        # Switching off must work even when this file is lost or damaged.
        with contextlib.suppress(OSError, PulseError):
            _withdraw(Launch.read(paths))
    return outcome
