"""Where Pulse and Claude Code keep their files."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from observer.system import platform

PACKAGE = Path(__file__).resolve().parents[1]
HANDLER = PACKAGE / "hooks" / "sidecar_hook.py"
# A socket's path is limited to about 104 bytes, so it is always reached from inside the state folder.
SOCKET = "observer.sock"


@dataclass(frozen=True)
class Paths:
    state: Path
    config: Path

    @classmethod
    def find(cls) -> "Paths":
        if home := os.environ.get("PULSE_HOME"):
            folder = Path(home).expanduser().absolute()
            return cls(folder, folder)
        return cls(*platform.current.folders())

    def create(self) -> None:
        self.state.mkdir(parents=True, exist_ok=True)
        self.state.chmod(0o700)

    @property
    def marker(self) -> Path:
        """Exists while Pulse is on."""
        return self.state / "on"

    @property
    def launch(self) -> Path:
        return self.state / "launch.json"

    @property
    def gate(self) -> Path:
        """What the hook handler needs to know when it cannot reach the observer."""
        return self.state / "gate.json"

    @property
    def keys(self) -> Path:
        return self.state / "keys.json"

    @property
    def journal(self) -> Path:
        return self.state / "journal.db"

    @property
    def reserve(self) -> Path:
        """Holds disk space that the observer frees as it starts and as it exits, in case the disk is full."""
        return self.state / "reserve"

    @property
    def env_file(self) -> Path:
        return self.config / ".env"

    @property
    def rules(self) -> Path:
        return self.config / "rules.toml"

    @property
    def alias(self) -> Path:
        """Read by the user's shell."""
        return self.state / "alias.sh"

    @property
    def spool(self) -> Path:
        return self.state / "spool"

    @property
    def receipts(self) -> Path:
        """A hook handler that has printed a message leaves a file here, as its very last act."""
        return self.state / "receipts"

    @property
    def mail_flag(self) -> Path:
        """Exists while a message or an interrupt waits, so that the hook after a call knows to ask for it."""
        return self.state / "mail"

    @property
    def lineage(self) -> Path:
        """The jobs that a stop could not tell from their environment."""
        return self.state / "lineage.json"

    @property
    def checkpoints(self) -> Path:
        return self.state / "checkpoints"

    @property
    def workers(self) -> Path:
        return self.state / "workers"

    def log(self, program: str) -> Path:
        return self.state / f"{program}.log"


def claude_folder(environment: Mapping[str, str] = os.environ) -> Path:
    default = Path(environment.get("HOME") or "~") / ".claude"
    return Path(environment.get("CLAUDE_CONFIG_DIR") or default).expanduser().absolute()


def claude_state_file() -> Path:
    """Where Claude Code keeps its user-wide MCP servers and the folders that the user trusts."""
    return (claude_folder() if os.environ.get("CLAUDE_CONFIG_DIR") else Path.home()) / ".claude.json"
