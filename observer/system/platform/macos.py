"""macOS, with launchd."""

import contextlib
import errno
import os
import socket
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from observer.system.platform.base import NAME, ManagerError, Platform, ask_manager

if TYPE_CHECKING:
    import ssl

    import psutil

SOL_LOCAL, LOCAL_PEERPID = 0, 2


class MacOS(Platform):
    managed_claude_folder = Path("/Library/Application Support/ClaudeCode")
    tailscale_app = "/Applications/Tailscale.app/Contents/MacOS/Tailscale"
    # Pulse 0.1 stored psutil's adjusted time, which only ever errs late. A process that reuses a pid is born
    # later than the one before it, so this lets no other process match.
    birth_excess = 60
    # Under launchd, `claude` may be refused its Keychain item, and folders such as Documents need a consent.
    service_has_logins = False

    def folders(self) -> tuple[Path, Path]:
        folder = Path.home() / "Library" / "Application Support" / NAME
        return folder, folder

    def file_birth(self, path: str) -> float | None:
        return getattr(os.lstat(path), "st_birthtime", None)

    def birth(self, process: "psutil.Process") -> float:
        # The kernel's own value, which psutil also uses for identity. The public `create_time` adds every
        # correction of the clock since psutil was imported.
        private: Any = process
        return float(private._proc.create_time(monotonic=True))

    def boot_id(self) -> str:
        return ""

    def started_at(self, process: "psutil.Process") -> float:
        return self.birth(process)

    def is_in_foreground(self, pid: int) -> bool:
        state = subprocess.run(["/bin/ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
        return b"+" in state

    def peer_pid(self, connection: socket.socket) -> int:
        try:
            return connection.getsockopt(SOL_LOCAL, LOCAL_PEERPID)
        except OSError as error:
            if error.errno in (errno.ENOTCONN, errno.EINVAL):
                raise ConnectionError("the peer has hung up") from None
            raise

    def sleep_inhibitors(self, pid: int, environment: Mapping[str, str]) -> list[list[str]]:
        return [["caffeinate", "-i", "-w", str(pid)]]

    def battery_left(self) -> float | None:
        import psutil

        # psutil raises these for a power source that reports no capacity, such as some UPSs.
        with contextlib.suppress(OSError, RuntimeError):
            if (battery := psutil.sensors_battery()) and not battery.power_plugged:
                return float(battery.percent)
        return None

    def tls_context(self) -> "ssl.SSLContext":
        import ssl

        import truststore

        # python.org's Python comes with no roots. The Keychain has them, and a company's own too.
        context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.set_default_verify_paths()
        return context

    def service_file(self) -> Path:
        return Path.home() / "Library" / "LaunchAgents" / f"{NAME}.plist"

    def service_definition(self, argv: list[str]) -> bytes:
        import plistlib

        return plistlib.dumps(
            {
                "Label": NAME,
                "ProgramArguments": argv,
                "RunAtLoad": True,
                "KeepAlive": {"SuccessfulExit": False},
                "AbandonProcessGroup": True,
                # Otherwise launchd throttles the agents' CPU and disk.
                "ProcessType": "Interactive",
            }
        )

    def enable_service(self) -> None:
        """launchd reads its folder at each login."""

    def start_service(self) -> None:
        # launchd keeps a job's definition until the job is unloaded. That fails if it is not loaded.
        with contextlib.suppress(ManagerError):
            ask_manager("launchctl", "bootout", f"gui/{os.getuid()}/{NAME}")
        ask_manager("launchctl", "bootstrap", f"gui/{os.getuid()}", str(self.service_file()))

    def remove_service(self) -> None:
        self.service_file().unlink()

    def login_variable(self, name: str) -> str:
        return ask_manager("launchctl", "getenv", name).strip()
