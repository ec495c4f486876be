"""Pulse's entry in the user's Codex hooks. Codex runs it only once the user has trusted it there."""

import os
import shlex
from pathlib import Path

from observer.install import hooks
from observer.install.settings_file import SettingsFile, edit
from observer.system.paths import Paths

_EVENT = "Codex"
_TRUST_STEP = 'Start `codex`, and trust the hook when it says "Hooks need review"'


def hooks_path() -> Path:
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex") / "hooks.json"


def is_ours(text: str) -> bool:
    """A copy of the hooks that Pulse wrote for Claude Code does not count."""
    return hooks.is_ours(text) and f" {_EVENT};" in text


def is_installed() -> bool:
    """Does not parse the file, so that a broken one without Pulse's entry stands in nobody's way."""
    try:
        return is_ours(hooks_path().read_text(errors="replace"))
    except OSError:
        return False


def _entry(paths: Paths) -> hooks.Entry:
    return {
        "type": "command",
        # Codex runs a hook in the user's shell, which may be fish.
        "command": "exec " + shlex.join(["/bin/sh", "-c", hooks.command(paths, _EVENT)]),
        "timeout": hooks.WEEK,
        "onFailure": "block",
        "statusMessage": hooks.GATE_STATUS,
    }


def is_current(settings: SettingsFile, paths: Paths) -> bool:
    return {"hooks": [_entry(paths)]} in hooks.editable_events(settings).get("PreToolUse", [])


def install(paths: Paths) -> list[str]:
    """Returns the changes, in words. An entry that is current stays put, since Codex's trust is tied to its place."""

    def add_hook(settings: SettingsFile) -> list[str]:
        if is_current(settings, paths):
            return []
        hooks.remove(settings)
        hooks.add(settings, "PreToolUse", [_entry(paths)])
        return [*settings.report_save("Installed the gate's hook in"), f"  {_TRUST_STEP}."]

    return edit(hooks_path(), add_hook)


def remove() -> list[str]:
    def remove_hook(settings: SettingsFile) -> list[str]:
        hooks.remove(settings)
        return settings.report_removal("Removed Pulse's hook from", is_ours)

    return edit(hooks_path(), remove_hook) if is_installed() else []
