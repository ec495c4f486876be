"""Whether Claude Code really runs Pulse's gate hook, and if not, why."""

import contextlib
import json
import os
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from observer.install import claude, hooks
from observer.install.settings_file import SettingsFile, edit
from observer.system import atomic, platform
from observer.system.paths import Paths, claude_folder
from relay.protocol.errors import PulseError

MANAGED = platform.current.managed_claude_folder
# Policy from MDM, and a `claude` behind a version manager's shim, change no file that is watched.
RECHECK_SECONDS = 3600

_NOT_GATED = "Nothing in Claude Code is held for your approval:"


class GateCheck:
    """Starts Claude Code only when a file has changed. The answer is shared through the state folder."""

    def __init__(self, paths: Paths) -> None:
        self._paths = paths
        self._cache = paths.state / "gate-check.json"
        self._last: dict[str, Any] = {}
        self._fitted_for: object = None

    def problem(self, environment: Mapping[str, str]) -> str:
        """Like `diagnose`, but first fits the hooks to a Claude Code that was upgraded or downgraded."""
        stamp = _stamp(claude.find(environment))
        if stamp != self._fitted_for and self._paths.marker.exists():
            self._fitted_for = stamp
            with contextlib.suppress(PulseError):
                file, version = claude_folder(environment) / "settings.json", claude.version(environment)
                edit(file, lambda settings: hooks.refit(settings, self._paths, version))
        return self.diagnose(environment)

    def diagnose(self, environment: Mapping[str, str], *, fresh: bool = False) -> str:
        """The cause and the fix, or "" while the gate works."""
        file = claude_folder(environment) / "settings.json"
        stamp = _stamp(claude.find(environment), file, *_managed_files())
        if self._last.get("stamp") != stamp:
            with contextlib.suppress(OSError, ValueError, TypeError):
                self._last = dict(json.loads(self._cache.read_bytes()))
        if fresh or self._last.get("stamp") != stamp:
            loaded = claude.loaded_settings(environment, file) or {}
            try:
                user = loaded.get("userSettings") or SettingsFile(file).value
                command, cause = hooks.gate_command(user, self._paths), _settings_fault(file, user, loaded)
            except PulseError as error:
                command, cause = "", error.message.replace("The file was left unchanged.", "Fix that file.")
            self._last = {"stamp": stamp, "command": command, "cause": cause}
            with contextlib.suppress(OSError):
                atomic.write(self._cache, json.dumps(self._last).encode())
        if cause := self._last["cause"]:
            return f"{_NOT_GATED} {cause}"
        if not self._last["command"]:
            return f"{_NOT_GATED} Pulse's hook is missing from {file}. Run `pulse install`."
        if not self._can_run(self._last["command"], environment):
            return f"{_NOT_GATED} Pulse's Python or files are gone. Reinstall it (scripts/up in a checkout)."
        return ""

    def _can_run(self, command: str, environment: Mapping[str, str]) -> bool:
        python, handler = hooks.programs_in(command)
        has_python = os.access(python, os.X_OK)
        if hooks.RUN_SH not in command:
            return has_python and os.path.exists(handler)
        any_python = has_python or shutil.which("python3", path=environment.get("PATH"))
        has_script = (self._paths.state / hooks.RUN_SH).exists() or not self._paths.marker.exists()
        return bool(any_python) and has_script


def _stamp(*files: Path | str | None) -> str:
    found: list[object] = [time.time() // RECHECK_SECONDS, *files]
    for file in filter(None, files):
        with contextlib.suppress(OSError):
            status = os.stat(file)
            found += [status.st_ino, status.st_ctime_ns, status.st_size]
    return " ".join(map(str, found))


def _managed_files() -> list[Path]:
    return [MANAGED / "managed-settings.json", *sorted(MANAGED.glob("managed-settings.d/*.json"))]


def _settings_fault(file: Path, user: dict[str, Any], loaded: dict[str, Any]) -> str:
    if loaded.get("errors") and "userSettings" not in loaded:
        fault = loaded["errors"][0]
        return (
            f"Claude Code ignores all of {file} because of `{fault.get('path')}` "
            f"({str(fault.get('message'))[:120]}). Fix that value, then run `pulse up`."
        )
    policy = loaded.get("policySettings", {})
    for managed in () if loaded else _managed_files():
        with contextlib.suppress(PulseError):
            policy |= SettingsFile(managed).value
    for key in ("disableAllHooks", "allowManagedHooksOnly", "strictPluginOnlyCustomization"):
        if policy.get(key) is True or (isinstance(policy.get(key), list) and "hooks" in policy[key]):
            return f"your organisation's managed settings set `{key}`. Ask your administrator to allow hooks."
    if policy.get("disableAllHooks", user.get("disableAllHooks")) is True:
        return f"{file} sets `disableAllHooks`. Remove that setting."
    variables = user["env"] if isinstance(user.get("env"), dict) else {}
    for name in ("CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE"):
        if str(variables.get(name)).lower() in ("1", "true", "yes", "on"):
            return f"{file} sets `{name}`, which switches hooks off. Remove that variable."
    return ""
