"""What `pulse doctor` finds."""

import contextlib
import os
import shutil
import sqlite3
import subprocess
import urllib.request
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from observer import settings
from observer.cli import devices, output
from observer.cli.status import earlier_note, status
from observer.client import Client
from observer.install import claude, codex, hooks, installer
from observer.install.health import GateCheck
from observer.install.settings_file import SettingsFile
from observer.launch import Launch
from observer.system import locks, platform, user_service
from observer.system.paths import Paths
from relay.protocol.errors import PulseError

# The version that the tests run. Before it, `onFailure` may be missing.
TESTED_CLAUDE = (2, 1, 358)


class Advice(Exception):
    """Worth knowing, but nothing is broken."""


def _require(condition: object, otherwise: str) -> None:
    if not condition:
        raise PulseError("failed", otherwise)


def _claude() -> str:
    program, version = claude.find(os.environ), claude.version(os.environ)
    if program is None:
        raise Advice("No `claude` was found. Pulse assumes that your IDE runs a recent version")
    if version is None:
        raise Advice(f"`{program} --version` gave no version")
    name = ".".join(map(str, version))
    if version < TESTED_CLAUDE:
        raise Advice(f"{name} is old: it lacks some hooks, and a killed hook may let a call run. Update it")
    return name


def _hooks(paths: Paths, found: dict[str, Any]) -> str:
    if not (found["on"] or hooks.gate_command(installer.settings_file().value, paths)):
        raise Advice("Not installed yet. `pulse up` installs them")
    problem = GateCheck(paths).diagnose(os.environ, fresh=True)
    _require(not problem, problem)
    installer.verify(paths)
    return "installed, and accepted by Claude Code"


def _codex(paths: Paths) -> str:
    if not codex.is_installed():
        raise Advice("The gate does not reach a `codex` that you start. See `pulse up --codex-hook`")
    _require(codex.is_current(SettingsFile(codex.hooks_path()), paths), "Out of date. Run `pulse up`")
    return "installed. It works once you have trusted it in Codex"


def _settings(paths: Paths) -> str:
    settings.load(settings.ObserverSettings, paths)
    unknown = settings.unknown_keys(paths)
    _require(not unknown, " ".join(unknown))
    return "valid"


def _observer(paths: Paths, found: dict[str, Any]) -> str:
    _require(found["on"], "Pulse is off. Run `pulse up`")
    _require(found["observer"]["pid"], f"Not answering. Run `pulse up`, or see {paths.log('observer')}")
    return f"running, and logs to {paths.log('observer')}"


def _handler(paths: Paths) -> str:
    """Runs the installed gate command with an empty payload, which the observer refuses by name."""
    command = hooks.gate_command(installer.settings_file().value, paths)
    ran = subprocess.run(["/bin/sh", "-c", command], input="{}", capture_output=True, text=True)
    reaches = "Pulse refused" in ran.stderr
    _require(reaches, f"The installed hook does not reach the observer. Run `pulse up`. {ran.stderr}".strip())
    return "reaches the observer"


def _journal(paths: Paths) -> str:
    try:
        with contextlib.closing(sqlite3.connect(f"{paths.journal.as_uri()}?mode=ro", uri=True)) as db:
            verdict = db.execute("PRAGMA quick_check(1)").fetchone()[0]
    except sqlite3.Error as error:
        verdict = str(error)
    _require(
        verdict == "ok",
        f"Damaged ({verdict}). Run `pulse down`, move {paths.journal} away, and `pulse up`. Pairings are kept",
    )
    return f"intact, {paths.journal.stat().st_size / 1e6:.1f} MB"


def _relay(found: dict[str, Any]) -> str:
    _require(found["relay"]["connected"], f"{found['relay']['problem']}. Run `pulse up`")
    return f"connected to {found['relay']['url']}"


def _app(launch: Launch) -> str:
    https = urllib.request.HTTPSHandler(context=platform.current.tls_context())
    proxies: dict[str, str] | None = {} if launch.way_in in ("loopback", "lan") else None
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler(proxies), https).open(
            launch.app_url, timeout=8
        ) as page:
            _require(
                b"pulse-relay" in page.read(100_000), f"{launch.app_url} serves something other than Pulse"
            )
    except OSError as error:
        fix = "Check your proxy" if launch.way_in in ("public", "relay") else "Run `pulse up`"
        raise PulseError("failed", f"Cannot load {launch.app_url} ({error}). {fix}") from None
    if launch.way_in == "loopback":
        raise Advice(f"{launch.app_url} works only on this machine. For a phone, see `pulse up --help`")
    return launch.app_url


def _devices(found: dict[str, Any]) -> str:
    if not found["devices"]:
        raise Advice(f"None is paired{earlier_note(found)}, so Pulse blocks no calls. Run `pulse pair`")
    return f"{found['devices']} paired{earlier_note(found)}, gate {found['gate']}"


def _push() -> str:
    subscribed = devices.subscribed()
    for device in subscribed:
        _require(
            not device["push_problem"], f"{device['name']}: {device['push_problem']} Try `pulse test-push`"
        )
    if not subscribed:
        raise Advice("No device has switched notifications on. They need HTTPS, or see SIDECAR_NUDGE_URL")
    return ", ".join(
        f"{d['name']}: {'the last one was sent' if d['pushed_at'] else 'none sent yet'}" for d in subscribed
    )


def _login(paths: Paths) -> str:
    is_logged_in = Client(paths, timeout=40).request("GET", "/api/login")["logged_in"]
    if is_logged_in is None:
        raise Advice("The observer could not ask Claude Code")
    if not is_logged_in:
        here = claude.is_logged_in(os.environ)
        fix = "This terminal has one, so run `pulse up` here" if here else "Run `claude` and log in"
        raise Advice(f"The observer finds no Claude Code login, so tasks from a device will fail. {fix}")
    return "tasks from a device can use Claude Code"


def _service(paths: Paths) -> str:
    if not user_service.location().exists():
        raise Advice("None, so after a crash or a reboot Pulse waits for a hook. See `pulse up --autostart`")
    _require(locks.running(paths.state, "service"), "Installed, but not running. Run `pulse up`")
    return "running, and restarts the observer"


def _sleep(found: dict[str, Any]) -> str:
    if found["sleep_thwarted"]:
        raise Advice(found["sleep"])
    return str(found["sleep"])


def _warnings(found: dict[str, Any]) -> str:
    _require(not found["warnings"], " ".join(found["warnings"]))
    return "none"


def run(paths: Paths) -> bool:
    found = status(paths)
    checks: dict[str, Callable[[], str]] = {
        "Claude Code": _claude,
        "Hooks": lambda: _hooks(paths, found),
        "Settings": lambda: _settings(paths),
        "Observer": lambda: _observer(paths, found),
    }
    if shutil.which("codex"):
        checks["Codex hook"] = lambda: _codex(paths)
    if found["observer"]["pid"]:
        checks |= {
            "Hook handler": lambda: _handler(paths),
            "Journal": lambda: _journal(paths),
            "Relay": lambda: _relay(found),
            "App": lambda: _app(Launch.read(paths)),
            "Devices": lambda: _devices(found),
            "Push": _push,
            "Login": lambda: _login(paths),
            "User service": lambda: _service(paths),
            "Sleep": lambda: _sleep(found),
            "Warnings": lambda: _warnings(found),
        }
    healthy = True
    # Several checks start Claude Code or wait for the network.
    threads = ThreadPoolExecutor(len(checks))
    for name, outcome in [(name, threads.submit(check)) for name, check in checks.items()]:
        try:
            mark, words = "ok", outcome.result()
        except Advice as advice:
            mark, words = "note", str(advice)
        except PulseError as error:
            mark, words, healthy = "FAIL", error.message, False
        output.say(f"{mark:5} {name:13} {words}")
    if not healthy:
        output.say("For more help, see docs/TROUBLESHOOTING.md in Pulse's repository.")
    return healthy
