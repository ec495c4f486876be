"""`mcp_bridge.front STATE_FOLDER`: what the agent starts. It starts the real server only when a tool is used.

The SDK takes a second to import, which every session would pay and `claude -p` would wait for. So the
questions that open a connection are answered from opening.json, a recording of the server that a test keeps
current. The protocol version that it is for keeps no state between requests.

Most sessions never use a tool, so once those questions are over a shell waits in its place, in a tenth of the memory.
"""

import contextlib
import itertools
import json
import os
import select
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from observer.system import spawn

VERSION_FIELD = "io.modelcontextprotocol/protocolVersion"
OPENING = Path(__file__).with_name("opening.json")
IDLE_SECONDS = 3
# The shell's `read` takes no more than its line from a pipe.
_WAIT = 'IFS= read -r line || exit 0; { printf "%s\\n" "$line"; command -p cat; } | "$@"'


def _recorded_reply(line: bytes, opening: dict[str, Any]) -> bytes | None:
    with contextlib.suppress(ValueError, KeyError, TypeError):
        request = json.loads(line)
        result = opening[request["params"]["_meta"][VERSION_FIELD]][request["method"]]
        return json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}).encode() + b"\n"
    return None


def _opening_lines() -> Iterator[bytes]:
    """Read without a buffer, so that none of the next line is taken."""
    with open(0, "rb", buffering=0, closefd=False) as given:
        while select.select([given], [], [], IDLE_SECONDS)[0]:
            if not (line := given.readline()):
                return
            yield line
    os.execv("/bin/sh", ["sh", "-c", _WAIT, "sh", sys.executable, *sys.orig_argv[1:]])


def _serve(first: bytes) -> None:
    """The server writes straight to the agent, and exits when this process does."""
    server = subprocess.Popen(spawn.command("mcp_bridge.server", sys.argv[1]), stdin=subprocess.PIPE)
    assert server.stdin
    for line in itertools.chain([first], sys.stdin.buffer):
        server.stdin.write(line)
        server.stdin.flush()


def main() -> None:
    opening = json.loads(OPENING.read_bytes())
    with contextlib.suppress(KeyboardInterrupt, BrokenPipeError):
        for line in _opening_lines():
            if (reply := _recorded_reply(line, opening)) is None:
                _serve(line)
                return
            os.write(1, reply)
