"""What the hook handler does when the observer gives no answer: restart it, ask again, and at last fail safe.

The working directory is the state folder. When Pulse's own Python has gone, any Python from 3.9 on runs this.
"""

import contextlib
import fcntl
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

RETRY_SECONDS = 15
# After one hook has waited in vain, the next ones fail at once for this long.
REST_SECONDS = 30
# Of the many hooks that may miss the observer at once, one starts it.
START_SECONDS = 1.5
READ_ONLY_TOOLS = ("AskUserQuestion", "ExitPlanMode", "Glob", "Grep", "Read", "TodoWrite", "ToolSearch")

MARKER = Path("on")
_GAVE_UP = Path("unreachable")
_STARTING = Path("starting")


def recover(event: str, payload: bytes, received: bytearray, ask: Callable[[bytearray], None]) -> bytes:
    held = False
    deadline = time.monotonic() + RETRY_SECONDS
    observer: subprocess.Popen[bytes] | None = None
    has_python, has_package = _installed()
    while True:
        status, _, reply = bytes(received).partition(b"\r\n\r\n")
        if reply.endswith(b"\n"):
            if status[9:12] == b"200":
                return reply
            cause = f"Pulse refused this {event} hook: {json.loads(reply)['error']['message']}."
            print(cause, file=sys.stderr)
            notice = b"" if event == "Wait" else json.dumps({"systemMessage": cause}).encode()
            return _fail_safe(event, payload, cause, held) or notice
        if status[9:12] == b"200":
            held, deadline = True, time.monotonic() + RETRY_SECONDS
        if not MARKER.exists() or not (has_package or _observer_runs()):
            cause = "Pulse was switched off or removed while this call waited."
            return _fail_safe(event, payload, cause, held) if held else b""
        # An observer that cannot run exits with 1, and one that finds another running with 0.
        if time.monotonic() >= deadline or (observer and (observer.poll() or 0) > 0):
            break
        if not (has_python or _observer_runs()) or (not held and _is_fresh(_GAVE_UP, REST_SECONDS)):
            break
        is_starting = (observer and observer.returncode is None) or _is_fresh(_STARTING, START_SECONDS)
        if has_package and not is_starting:
            observer = start_observer()
        time.sleep(0.05)
        received.clear()
        ask(received)
    if not _is_fresh(_GAVE_UP, REST_SECONDS):
        with contextlib.suppress(OSError):
            _GAVE_UP.touch()
    return _fail_safe(
        event, payload, "Pulse's observer does not answer, so this call cannot be checked.", held
    )


def _is_fresh(stamp: Path, seconds: float) -> bool:
    try:
        return -1 <= time.time() - stamp.stat().st_mtime < seconds
    except OSError:
        return False


def _installed() -> tuple[bool, bool]:
    """Whether the Python and the package that start the observer still exist. In doubt, they do."""
    try:
        python, _, entry, *_ = json.loads(Path("launch.json").read_bytes())["command"]
    except (OSError, ValueError, KeyError):
        return True, True
    return os.path.exists(python), os.path.exists(entry)


def _observer_runs() -> bool:
    try:
        with open("observer.lock", "rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def start_observer() -> "subprocess.Popen[bytes] | None":
    try:
        _STARTING.touch()
        launch = json.loads(Path("launch.json").read_bytes())
        with open("observer.log", "ab") as log:
            return subprocess.Popen(
                launch["command"],
                env=launch["environment"],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
    except (OSError, ValueError, KeyError):
        return None


def parse(text: bytes) -> dict[str, Any]:
    try:
        return dict(json.loads(text))
    except (ValueError, TypeError, RecursionError):
        return {}


def _last_known_gate(call: dict[str, Any]) -> tuple[str, bool, bool]:
    """From gate.json: why the session is halted, whether the tool is blocked, and whether the call may pass."""
    tool, session = call.get("tool_name"), str(call.get("session_id"))
    try:
        gate = json.loads(Path("gate.json").read_bytes())
        halted, denied, processes = (gate.get(key, {}) for key in ("halted", "denied_tools", "processes"))
        # After `/clear`, a process has a session id that the observer has not seen.
        if session not in {*gate["sessions"], *halted, *denied, *processes.values()}:
            session = processes.get(os.environ.get("CLAUDE_PID"), session)
        is_off = not gate["paired"] or gate["sessions"].get(session, gate["level"]) == "off"
        # The user's own rules can forbid anything, even a read.
        may_pass = not gate["rules"] and (is_off or tool in READ_ONLY_TOOLS)
        return halted.get(session, ""), tool in denied.get(session, ()), may_pass
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return "", False, tool in READ_ONLY_TOOLS


def _fail_safe(event: str, payload: bytes, cause: str, held: bool) -> bytes:
    """Only the gate's hooks need an answer. Claude Code carries on as usual when any other gets none."""
    if event not in ("PreToolUse", "PreSkillShellCommand", "Codex"):
        return b""
    call, is_codex = parse(payload), event == "Codex"
    if is_codex and call.get("tool_name") == "apply_patch":
        call["tool_name"] = "Edit"
    halt, is_blocked, may_pass = _last_known_gate(call)
    if may_pass and not (held or halt or is_blocked):
        return b""
    if is_blocked:
        cause = f"The user has switched off {call.get('tool_name')} for this session in Pulse."
    cause = halt or cause
    if MARKER.exists() and all(_installed()):
        cause += " Run `pulse doctor` to diagnose Pulse, or `pulse down` to switch it off."
    elif MARKER.exists():
        cause += (
            f" Reinstall Pulse (scripts/up in a checkout), or delete {MARKER.absolute()} to switch it off."
        )
    can_ask = (
        event == "PreToolUse"
        and os.environ.get("CLAUDE_CODE_SESSION_ATTENDED") == "1"
        # In bypass mode, `ask` may count as a yes.
        and call.get("permission_mode", "bypassPermissions") != "bypassPermissions"
    )
    output = {
        "hookEventName": "PreToolUse" if is_codex else event,
        "permissionDecision": "ask" if can_ask and not (halt or is_blocked) else "deny",
        "permissionDecisionReason": cause,
    }
    stop = {"continue": False, "stopReason": halt} if halt and not is_codex else {}
    return json.dumps({"hookSpecificOutput": output, **stop}).encode()
