"""Starts Pulse's own background programs."""

import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from observer.system.paths import PACKAGE

# What an agent sets to mark its children. Inherited, they would make Pulse a target of its own stop.
_SESSION_MARKS = (
    "CLAUDECODE",
    "CLAUDE_CODE_CHILD_",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_LAUNCHED_BY_",
    "CLAUDE_CODE_MESSAGING_",
    "CLAUDE_CODE_SESSION_",
    "CLAUDE_PID",
    "CLAUDE_PROJECT_DIR",
    "CODEX_SESSION_ID",
    "CODEX_THREAD_ID",
    "OPENCODE_SESSION_ID",
    "PULSE_SESSION",
    "PULSE_TERMINAL",
)
_LOG_BYTES = 2_000_000
# Without these, importing aiohttp loads the trusted roots and the C++ library: 3 MB. The relay connects to nothing,
# and the observer reads the roots when it needs them.
LIGHT_AIOHTTP = {"SSL_CERT_FILE": os.devnull, "FROZENLIST_NO_EXTENSIONS": "1"}


def own_environment(environment: Mapping[str, str] = os.environ) -> dict[str, str]:
    return {name: value for name, value in environment.items() if not name.startswith(_SESSION_MARKS)}


def command(module: str, *arguments: str) -> list[str]:
    """Isolated, so that no folder or variable of the user's can shadow Pulse's modules."""
    return [sys.executable, "-I", str(PACKAGE / "entry.py"), module, *arguments]


def detach(argv: list[str], log: Path, environment: Mapping[str, str]) -> "subprocess.Popen[bytes]":
    if log.exists() and log.stat().st_size > _LOG_BYTES:
        log.replace(log.with_suffix(".old"))
    with open(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "ab") as output:
        return subprocess.Popen(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd=log.parent,
            env=environment,
            start_new_session=True,
        )


def last_line(log: Path) -> str:
    """A program that cannot start ends its log with the cause."""
    return log.read_text(errors="replace").strip().rpartition("\n")[2]


def code_version(config: Path) -> int:
    """Changes when Pulse is upgraded or its list of agents is edited, so that `pulse up` knows to restart what runs."""
    sources = [*PACKAGE.rglob("*.py"), *(PACKAGE.parent / "relay").rglob("*.py"), *config.glob("agents.toml")]
    return max(source.stat().st_mtime_ns for source in sources)
