"""The shell alias that runs `claude` under `pulse term`.

The user's startup file gets one line, which reads the alias from the state folder. Both suit bash, zsh and fish.
"""

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from observer.install.hooks import interpreter
from observer.system import atomic
from observer.system.paths import PACKAGE, Paths
from relay.protocol.errors import PulseError

_MARK = b"# Added by Pulse. `pulse up --no-alias` removes it."
_OWN_CLAUDE = re.compile(
    rb"^\s*(?:(?:alias|function|abbr(?: +-\S+)*) +claude[\s=(]|claude *\(\))", re.MULTILINE
)


def _startup_files(environment: Mapping[str, str]) -> dict[str, Path]:
    home = Path.home()
    return {
        "bash": home / ".bashrc",
        "zsh": Path(environment.get("ZDOTDIR") or home) / ".zshrc",
        "fish": Path(environment.get("XDG_CONFIG_HOME") or home / ".config") / "fish" / "config.fish",
    }


def _read(file: Path) -> bytes:
    return file.read_bytes() if file.is_file() else b""


def _without_ours(text: bytes) -> bytes:
    return b"".join(line for line in text.splitlines(keepends=True) if _MARK not in line)


def _save(file: Path, text: bytes) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        atomic.write(file, text, file.stat().st_mode & 0o777 if file.exists() else 0o644)
    except OSError as error:
        raise PulseError("failed", f"Cannot write {file}: {error.strerror}") from None


def startup_file() -> Path:
    """Raises if the alias cannot go in the user's shell."""
    file = _startup_files(os.environ).get(Path(os.environ.get("SHELL", "")).name)
    if file is None:
        raise PulseError("invalid", "Pulse can add its alias only to bash, zsh or fish, as named by SHELL")
    if _OWN_CLAUDE.search(_read(file)):
        raise PulseError("conflict", f"{file} has a `claude` of its own. Make that run `pulse term claude`")
    return file


def is_decided(paths: Paths) -> bool:
    """The file is empty if the user has declined."""
    return paths.alias.exists()


def refresh(paths: Paths) -> None:
    """Follows an installation that has moved."""
    if _read(paths.alias):
        _write_alias(paths)


def _write_alias(paths: Paths) -> None:
    """The tests are in shell, so that `claude` still works when Pulse is off or gone."""
    on, python, entry = (
        shlex.quote(str(each)) for each in (paths.marker, interpreter(), PACKAGE / "entry.py")
    )
    is_wanted = f'[ -t 0 ] && [ -t 1 ] && [ -z "$TMUX" ] && [ -e {on} ] && [ -x {python} ] && [ -e {entry} ]'
    script = (
        f'{is_wanted} && exec {python} -I {entry} observer.cli term --alias claude "$@"; exec claude "$@"'
    )
    command = shlex.join(["/bin/sh", "-c", script, "claude"])
    text = os.fsencode(f"alias claude >/dev/null 2>&1 || alias claude={shlex.quote(command)}\n")
    if _read(paths.alias) != text:
        _save(paths.alias, text)


def add(paths: Paths) -> str:
    """Returns the change, in words."""
    file, ours = startup_file(), shlex.quote(str(paths.alias))
    text = _without_ours(_read(file))
    text += b"\n" * (text[-1:] not in (b"", b"\n"))
    _save(file, text + os.fsencode(f"test ! -r {ours} || source {ours}  ") + _MARK + b"\n")
    _write_alias(paths)
    return f"Added a line to {file}. In a new terminal, `claude` runs under `pulse term`."


def remove(paths: Paths) -> list[str]:
    """Returns the changes, in words."""
    files = [file for file in _startup_files(os.environ).values() if _MARK in _read(file)]
    for file in files:
        _save(file, _without_ours(_read(file)))
    if paths.state.is_dir():
        _save(paths.alias, b"")
    return [f"Removed Pulse's alias from {file}" for file in files]
