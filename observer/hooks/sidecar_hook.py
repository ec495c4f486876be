"""The hook handler: `python -I -S sidecar_hook.py STATE_FOLDER EVENT`, where EVENT may also be `Wait`,
or `Codex` for the PreToolUse of Codex.

The handler passes stdin to the observer and prints the reply. It runs around every tool call, so it
imports only what is built in and leaves all that is rare to recovery.py.
"""

import _socket
import _stat
import posix
import sys

# An observer that holds a call sends a space every second or two.
SILENCE_SECONDS = 5
# Cursor, Grok and Copilot run Claude Code's hooks too, with one of these keys in a payload of their own.
OTHER_PROGRAMS_KEYS = ("cursor_version", "workspace_roots", "hookEventName", "timestamp")


def is_from_another_program(payload: bytes) -> bool:
    """In doubt the payload is Claude Code's, so that a malformed one fails closed."""
    # A later Claude Code could well add a timestamp.
    keys = OTHER_PROGRAMS_KEYS[: -1 if b"CLAUDE_PID" in posix.environ else None]
    if not any(b'"%s"' % key.encode() in payload for key in keys):
        return False
    import recovery  # type: ignore[import-not-found]

    return not recovery.parse(payload).keys().isdisjoint(keys)


def exchange(request: bytes, received: bytearray) -> None:
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        connection.settimeout(None if sys.argv[2] == "Wait" else SILENCE_SECONDS)
        connection.connect("observer.sock")
        connection.sendall(request)
        while data := connection.recv(65536):
            received += data
    except OSError:
        pass
    finally:
        connection.close()


def ask(head: bytes, payload: bytes, received: bytearray) -> bytes:
    request = head + b"Content-Length: %d\r\n\r\n" % len(payload) + payload
    exchange(request, received)
    status, _, reply = bytes(received).partition(b"\r\n\r\n")
    # Only a whole reply ends in a newline.
    if status[9:12] != b"200" or not reply.endswith(b"\n"):
        import recovery

        reply = recovery.recover(sys.argv[2], payload, received, lambda into: exchange(request, into))
    return reply.strip()


def main() -> None:
    sys.path.append(__file__.rpartition("/")[0])
    payload = sys.stdin.buffer.read()
    if is_from_another_program(payload):
        return
    key, given = posix.urandom(12).hex().encode(), posix.fstat(0)
    # A payload in a file may have reached the observer through the spool already, under this key.
    if _stat.S_ISREG(given.st_mode):
        key = b"%d-%d" % (posix.getpid(), given.st_mtime_ns)
    head = b"POST /api/hook HTTP/1.0\r\nPulse-Hook: %s\r\n" % key
    head += b"Pulse-Codex: 1\r\n" * (sys.argv[2] == "Codex")
    for header, name in ((b"Agent-Pid", b"CLAUDE_PID"), (b"Attended", b"CLAUDE_CODE_SESSION_ATTENDED")):
        if (value := posix.environ.get(name, b"")).isdigit():
            head += b"Pulse-%s: %s\r\n" % (header, value[:9])
    try:
        posix.chdir(sys.argv[1])
        # A call that is held can outlast the package.
        sys.path.append(sys.argv[1] + "/hooks")
    except OSError:
        return
    received, waits = bytearray(), sys.argv[2] == "Wait"
    reply = ask(head + b"Pulse-Wait: 1\r\n" * waits, payload, received)
    wakes, output = waits and reply != b"", sys.stdout.buffer
    if wakes:
        import json

        reply, output = json.loads(reply).encode(), sys.stderr.buffer
    output.write(reply)
    output.flush()
    if wakes or b"\r\nPulse-Mail:" in received:
        try:  # noqa: SIM105
            posix.open(b"receipts/" + key, posix.O_CREAT, 0o600)
        except OSError:
            pass
    # Exit status 2 is how a waiter starts a turn.
    posix._exit(2 if wakes else 0)


if __name__ == "__main__":
    main()
