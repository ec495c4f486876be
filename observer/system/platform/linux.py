"""Linux and WSL, with systemd where there is one."""

import contextlib
import functools
import json
import os
import socket
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from observer.system.platform.base import NAME, Platform, ask_manager

if TYPE_CHECKING:
    import ssl

    import psutil

POWER_SUPPLIES = Path("/sys/class/power_supply")
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _STATX_BTIME = -100, 0x100, 0x800
_WHY = "A coding agent is at work"

# Agents run in the unit's control group. They must outlive it, and one that runs out of memory must not stop it.
_UNIT = """\
[Unit]
Description=Pulse: watch, approve and stop coding agents from a phone

[Service]
ExecStart={command}
Restart=on-failure
RestartSec=1
KillMode=process
OOMPolicy=continue

[Install]
WantedBy=default.target
"""


def _config_home() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config").absolute()


def _read(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text().strip()
    return ""


@functools.cache
def _boot_id() -> str:
    return _read(Path("/proc/sys/kernel/random/boot_id"))


def _systemctl(*arguments: str) -> str:
    return ask_manager("systemctl", "--user", *arguments)


class Linux(Platform):
    managed_claude_folder = Path("/etc/claude-code")

    def folders(self) -> tuple[Path, Path]:
        state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
        return state.absolute() / NAME, _config_home() / NAME

    def file_birth(self, path: str) -> float | None:
        import ctypes

        # Python does not wrap statx(2), whose answer has the same layout on every architecture.
        statx, answer = getattr(ctypes.CDLL(None), "statx", None), ctypes.create_string_buffer(256)
        if statx is None or statx(_AT_FDCWD, os.fsencode(path), _AT_SYMLINK_NOFOLLOW, _STATX_BTIME, answer):
            return None
        mask, seconds, nanoseconds = struct.unpack_from("=I76xqI", answer)
        return float(seconds + nanoseconds / 1e9) if mask & _STATX_BTIME else None

    def birth(self, process: "psutil.Process") -> float:
        import psutil

        # The creation time is reckoned from the boot time, which moves whenever the clock is set.
        return process.create_time() - psutil.boot_time()

    def boot_id(self) -> str:
        return _boot_id()

    def started_at(self, process: "psutil.Process") -> float:
        return process.create_time()

    def is_in_foreground(self, pid: int) -> bool:
        # After the name: the state, the parent, the group, the session, the terminal and its foreground group.
        fields = _read(Path(f"/proc/{pid}/stat")).rpartition(")")[2].split()
        return bool(fields) and fields[2] == fields[5]

    def peer_pid(self, connection: socket.socket) -> int:
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("3i"))
        return int(struct.unpack("3i", credentials)[0])

    def sleep_inhibitors(self, pid: int, environment: Mapping[str, str]) -> list[list[str]]:
        # An `idle` lock keeps some desktops from locking the screen, so it is only for where polkit refuses `sleep`.
        logind = [
            ["systemd-inhibit", f"--what={what}", "--mode=block", "--who=Pulse", f"--why={_WHY}", "cat"]
            for what in ("sleep", "idle")
        ]
        # GNOME has an idle timer of its own, and logind may let it pass the locks of the same user.
        gnome = ["gnome-session-inhibit", "--app-id", NAME, "--reason", _WHY, "--inhibit", "suspend", "cat"]
        return [gnome, *logind] if "GNOME" in environment.get("XDG_CURRENT_DESKTOP", "") else logind

    def battery_left(self) -> float | None:
        # Not psutil's, which reads one battery only, and on a desktop takes a wireless mouse's.
        batteries = [
            supply
            for supply in POWER_SUPPLIES.glob("*")
            if _read(supply / "type") == "Battery" and _read(supply / "scope") != "Device"
        ]
        levels = [int(level) for each in batteries if (level := _read(each / "capacity")).isdecimal()]
        discharges = any(_read(each / "status") == "Discharging" for each in batteries)
        return sum(levels) / len(levels) if levels and discharges else None

    def tls_context(self) -> "ssl.SSLContext":
        import ssl

        return ssl.create_default_context()

    def service_file(self) -> Path:
        return _config_home() / "systemd" / "user" / f"{NAME}.service"

    def service_definition(self, argv: list[str]) -> bytes:
        # systemd reads C-style strings, and expands `%` and `$` even inside them.
        words = " ".join(json.dumps(word, ensure_ascii=False) for word in argv)
        return _UNIT.format(command=words.replace("%", "%%").replace("$", "$$")).encode()

    def enable_service(self) -> None:
        _systemctl("daemon-reload")
        _systemctl("enable", self.service_file().name)

    def start_service(self) -> None:
        # `start` does nothing while systemd counts the unit as active, which it can with no process left.
        _systemctl("restart", self.service_file().name)

    def remove_service(self) -> None:
        _systemctl("disable", self.service_file().name)
        self.service_file().unlink()
        _systemctl("daemon-reload")

    def login_variable(self, name: str) -> str:
        variables = (line.partition("=") for line in _systemctl("show-environment").splitlines())
        return next((value for key, _, value in variables if key == name), "")
