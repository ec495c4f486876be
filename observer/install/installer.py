"""`python setup.py` and `pulse install`. Standard library only, so that it runs in a fresh clone."""

import os
from pathlib import Path

from observer.install import alias, bridge, claude, codex, hooks
from observer.install.health import GateCheck
from observer.install.settings_file import SettingsFile, edit
from observer.system import atomic, user_service
from observer.system.paths import HANDLER, Paths, claude_folder, claude_state_file
from relay.protocol.errors import PulseError


def _settings_path() -> Path:
    return claude_folder() / "settings.json"


def settings_file() -> SettingsFile:
    return SettingsFile(_settings_path())


def _copy_handler(paths: Paths) -> None:
    """Keeps the hooks' own files in the state folder, where they outlive the package."""
    folder = (paths.state / hooks.RUN_SH).parent
    try:
        folder.mkdir(exist_ok=True)
        for name in ("recovery.py", HANDLER.name, "run.sh"):
            text, copy = HANDLER.with_name(name).read_bytes(), folder / name
            if not copy.exists() or copy.read_bytes() != text:
                atomic.write(copy, text)
    except OSError as error:
        raise PulseError("failed", f"Cannot write to {folder}: {error.strerror}") from None


def install(paths: Paths) -> list[str]:
    """Returns the changes, in words. Both files are checked before either is written."""
    version = claude.version(os.environ)

    def add_hooks(settings: SettingsFile) -> list[str]:
        events = hooks.install(settings, paths, version)
        # Without a state folder Pulse is off, and `pulse up` comes here again.
        if paths.state.is_dir():
            _copy_handler(paths)
        return settings.report_save(f"Installed hooks for {', '.join(events)} in")

    def add_server(servers: SettingsFile) -> list[str]:
        bridge.install(servers, paths)
        return servers.report_save("Registered Pulse's MCP server in")

    servers = SettingsFile(claude_state_file())
    bridge.install(servers, paths)
    return edit(_settings_path(), add_hooks) + (edit(servers.path, add_server) if servers.changed else [])


def remove() -> list[str]:
    """Like `install`, it checks both files first."""

    def remove_hooks(settings: SettingsFile) -> list[str]:
        return settings.report_removal(f"Removed {hooks.remove(settings)} Pulse hooks from", hooks.is_ours)

    def remove_server(servers: SettingsFile) -> list[str]:
        bridge.remove(servers)
        return servers.report_save("Removed Pulse's MCP server from")

    settings, servers = settings_file(), SettingsFile(claude_state_file())
    hooks.remove(settings)
    bridge.remove(servers)
    service = [f"Removed {user_service.location()}"] if user_service.location().exists() else []
    if service:
        user_service.remove(Paths.find())
    return (
        service
        + alias.remove(Paths.find())
        + edit(settings.path, remove_hooks)
        + edit(servers.path, remove_server)
        + codex.remove()
    )


def verify(paths: Paths) -> None:
    settings = settings_file()
    if events := hooks.outdated(settings, paths, claude.version(os.environ)):
        missing = f"Pulse's hooks for {', '.join(events)} are missing or out of date in {settings.path}"
        raise PulseError("failed", f"{missing}. Run `pulse install`")
    if not bridge.is_current(SettingsFile(claude_state_file()), paths):
        raise PulseError(
            "failed",
            f"Pulse's MCP server is missing or out of date in {claude_state_file()}. Run `pulse install`",
        )


def run(*, verifying: bool, removing: bool) -> str:
    paths = Paths.find()
    if verifying:
        verify(paths)
        if problem := GateCheck(paths).diagnose(os.environ, fresh=True):
            raise PulseError("failed", problem)
        return "Pulse is installed in Claude Code."
    if removing:
        return "\n".join(remove()) or "Pulse was not installed. Nothing changed."
    return "\n".join(install(paths)) or "Pulse is already installed. Nothing changed."
