"""Reads and types in the pane of tmux in which an agent runs. It all blocks."""

import contextlib
import os
import re
import secrets
import shutil
import subprocess
from collections.abc import Mapping

import psutil

from observer.model.lifecycle import Pane
from observer.system import platform, processes
from observer.system.processes import ProcessId
from relay.protocol.errors import PulseError
from relay.protocol.state import Screen

ANSWER_SECONDS = 3
_GEOMETRY = "#{pane_height} #{pane_width} #{cursor_y} #{cursor_x} #{cursor_flag}"


def _run(pane: Pane, *arguments: str, given: bytes = b"") -> bytes:
    argv = [pane.program, "-u", "-S", pane.socket, *arguments]
    try:
        ran = subprocess.run(argv, input=given, capture_output=True, timeout=ANSWER_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        raise PulseError("conflict", "tmux does not answer") from None
    if ran.returncode:
        raise PulseError("conflict", f"tmux failed: {ran.stderr.decode(errors='replace').strip()[:200]}")
    return ran.stdout


def _display(pane: Pane, fields: str, *then: str) -> tuple[list[str], bytes]:
    """The pane's fields, and what the commands after that print."""
    first, _, rest = _run(pane, "display-message", "-p", "-t", pane.id, fields, *then).partition(b"\n")
    return first.decode(errors="replace").split(), rest


def find(agent: ProcessId, variables: Mapping[str, str], path: str) -> Pane | None:
    """The agent's `variables` may be inherited, as in an editor that was started from a pane. Its terminal tells."""
    program, process = shutil.which("tmux", path=path), agent.find()
    socket, name = variables.get("TMUX", "").rsplit(",", 2)[0], variables.get("TMUX_PANE", "")
    if program and process and os.path.isabs(socket) and re.fullmatch(r"%\d+", name):
        pane = Pane(program=program, socket=socket, id=name)
        with contextlib.suppress(PulseError, psutil.Error):
            terminal, usage = _display(pane, "#{pane_tty}", ";", "list-commands")
            if terminal == [processes.terminal(process)]:
                escapes = re.search(rb"^paste-buffer .*\[-[a-z]*S", usage, re.MULTILINE)
                return pane.model_copy(update={"escapes_pastes": bool(escapes)})
    return None


def _check_agent(agent: ProcessId, terminal: list[str]) -> None:
    """Once the agent has exited or is suspended, the pane belongs to the user's shell."""
    with contextlib.suppress(psutil.Error):
        if (process := agent.find()) and terminal == [processes.terminal(process)]:
            if process.status() != psutil.STATUS_STOPPED and platform.current.is_in_foreground(agent.pid):
                return
            raise PulseError("conflict", "The agent is suspended in its pane of tmux. Run `fg` there")
    raise PulseError("conflict", "The agent has left its pane of tmux")


def capture(pane: Pane, agent: ProcessId) -> Screen:
    # The emulator weighs 3 MB, and most observers never draw a pane.
    from observer.workers import screen

    fields, lines = _display(pane, f"#{{pane_tty}} {_GEOMETRY}", ";", "capture-pane", "-ep", "-t", pane.id)
    _check_agent(agent, fields[:1])
    rows, columns, y, x, has_cursor = map(int, fields[1:])
    drawn = screen.Screen(rows, columns, lambda _: None)
    # Without wrapping, since tmux and pyte may differ on how wide a character is.
    drawn.feed(b"\x1b[?7l" + b"\r\n".join(lines.split(b"\n")[:rows]))
    cursor = {"cursor_row": y, "cursor_column": x, "cursor_visible": bool(has_cursor)}
    return Screen.model_validate(drawn.snapshot() | cursor)


def press(pane: Pane, agent: ProcessId, data: str) -> None:
    """Through a buffer, since `send-keys` would drive copy mode, and reach every pane that is synchronised."""
    fields, _ = _display(pane, "#{pane_tty} #{pane_input_off}")
    _check_agent(agent, fields[:1])
    if fields[1] == "1":
        raise PulseError("conflict", "Input to the agent's pane is switched off in tmux")
    buffer = f"pulse-{secrets.token_hex(4)}"
    paste = ("paste-buffer", "-drS" if pane.escapes_pastes else "-dr", "-b", buffer, "-t", pane.id)
    _run(pane, "load-buffer", "-b", buffer, "-", ";", *paste, given=data.encode())
