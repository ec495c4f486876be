"""What Pulse asks of an operating system."""

import socket
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import ssl

    import psutil

NAME = "pulse-remote"
ANSWER_SECONDS = 20


class ManagerError(Exception):
    """systemd or launchd is missing, or refused. The text says which."""


def ask_manager(*argv: str) -> str:
    command = f"`{' '.join(argv[:3])}`"
    try:
        ran = subprocess.run(
            argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=ANSWER_SECONDS
        )
    except FileNotFoundError:
        raise ManagerError(f"There is no `{argv[0]}` here. Run `pulse up` from your login script") from None
    except subprocess.TimeoutExpired:
        raise ManagerError(f"{command} did not finish") from None
    if ran.returncode:
        raise ManagerError(f"{command} failed: {ran.stderr.strip()}")
    return ran.stdout


class Platform(ABC):
    managed_claude_folder: Path
    tailscale_app: str | None = None
    """Where its command is, if the app puts none on PATH."""
    birth_excess: float = 0
    """By how many seconds a stored birth can lie after the true one."""
    service_has_logins = True
    """Whether what the user service starts can reach the same logins and folders as the user's terminal."""

    @abstractmethod
    def folders(self) -> tuple[Path, Path]:
        """The state folder and the config folder."""

    @abstractmethod
    def file_birth(self, path: str) -> float | None:
        """When the file itself was made, if its disk records that. A link is not followed."""

    # Processes

    @abstractmethod
    def birth(self, process: "psutil.Process") -> float:
        """Seconds, on a scale that does not move when the clock is set."""

    @abstractmethod
    def boot_id(self) -> str:
        """Empty where births from different boots cannot be alike."""

    @abstractmethod
    def started_at(self, process: "psutil.Process") -> float:
        """By the wall clock."""

    @abstractmethod
    def is_in_foreground(self, pid: int) -> bool:
        """Whether what is typed in its terminal goes to its process group."""

    @abstractmethod
    def peer_pid(self, connection: socket.socket) -> int:
        """The process at the other end of a Unix socket. It may raise `ConnectionError` once that has hung up."""

    # Power

    @abstractmethod
    def sleep_inhibitors(self, pid: int, environment: Mapping[str, str]) -> list[list[str]]:
        """Commands that hold off idle sleep, best first. Each ends when `pid` does, which holds its stdin."""

    @abstractmethod
    def battery_left(self) -> float | None:
        """Percent. None unless the machine runs on its battery."""

    # Certificates

    @abstractmethod
    def tls_context(self) -> "ssl.SSLContext":
        """Trusts the system's roots, and those that SSL_CERT_FILE names."""

    # The user service. The methods that ask its manager raise `ManagerError`.

    @abstractmethod
    def service_file(self) -> Path: ...

    @abstractmethod
    def service_definition(self, argv: list[str]) -> bytes:
        """Runs `argv` at login, and again if it fails. What it has started outlives it."""

    @abstractmethod
    def enable_service(self) -> None:
        """After its file was written."""

    @abstractmethod
    def start_service(self) -> None:
        """From its file as it is now."""

    @abstractmethod
    def remove_service(self) -> None: ...

    @abstractmethod
    def login_variable(self, name: str) -> str:
        """Its value in the user's present login, or ""."""
