"""What several commands look up: the observer, the gate's health and the session that the user means."""

import contextlib
import os
import sys
from typing import Any

import click

from observer.client import Client
from observer.system.paths import Paths
from observer.system.text import only_match
from relay.protocol.errors import PulseError

# The longest message, at four bytes a character.
MAX_PIPED = 200_000


def observer() -> Client:
    return Client(Paths.find())


def observer_health(paths: Paths) -> dict[str, Any] | None:
    with contextlib.suppress(PulseError):
        return dict(Client(paths, timeout=3).request("GET", "/health"))
    return None


def text_from(words: tuple[str, ...]) -> str:
    """A command's words. Standard input takes the place of none, or of a last word `-`."""
    if words and words[-1] != "-":
        return " ".join(words)
    if sys.stdin is None or (not words and sys.stdin.isatty()):
        raise click.UsageError("Give the text as an argument, or on standard input.")
    if len(piped := sys.stdin.buffer.read(MAX_PIPED + 1)) > MAX_PIPED:
        raise PulseError("too_large", f"Standard input holds more than {MAX_PIPED:,} bytes")
    try:
        text = piped.decode("utf-8-sig").replace("\r\n", "\n").rstrip("\n")
    except UnicodeDecodeError as error:
        raise PulseError("invalid", f"Standard input is not UTF-8 text ({error})") from None
    return "\n\n".join(filter(None, [" ".join(words[:-1]), text]))


def gate_problem(paths: Paths) -> str:
    """Checked here and now, since the observer's own answer can be seconds old."""
    from observer.install.health import GateCheck

    return GateCheck(paths).diagnose(os.environ)


def session_id(given: str) -> str:
    """The whole id of a session that is named by its start."""
    return str(observer().command("session", session=given)["id"])


def opened_session(given: str) -> str:
    """Like `session_id`, but also imports a past session from the agent's own files."""
    try:
        return str(observer().command("open_past", session=given)["id"])
    except PulseError as error:
        past = observer().command("past", query=given)["sessions"] if error.code == "not_found" else []
        if whole := only_match(given, [session["id"] for session in past]):
            return str(observer().command("open_past", session=whole)["id"])
        raise


def whole_text(session: str, start: dict[str, Any]) -> str:
    """Fetches the rest of a `Text` that was too long to travel whole."""
    if start["blob"] is None:
        return str(start["text"])
    pieces, offset = [], 0
    while offset is not None:
        chunk = observer().command("read_blob", session=session, blob=start["blob"], offset=offset)
        pieces.append(chunk["text"])
        offset = chunk["next"]
    return "".join(pieces)
