"""What several commands look up: the observer, the gate's health and the session that the user means."""

import os
from typing import Any

from observer.client import Client
from observer.system.paths import Paths
from relay.protocol.errors import PulseError


def observer() -> Client:
    return Client(Paths.find())


def gate_problem(paths: Paths) -> str:
    """Checked here and now, since the observer's own answer can be seconds old."""
    from observer.install.health import GateCheck

    return GateCheck(paths).diagnose(os.environ)


def _expand(given: str, sessions: list[dict[str, Any]]) -> str | None:
    ids: list[str] = [session["id"] for session in sessions]
    matches = [name for name in ids if given and name.startswith(given)]
    if len(matches) > 1 and given not in ids:
        raise PulseError("invalid", f"{given} could be any of {', '.join(matches)}")
    return given if given in ids else next(iter(matches), None)


def session_id(given: str) -> str:
    """Expands a prefix of a session's id, if only one listed session has it."""
    return _expand(given, observer().command("sessions")["sessions"]) or given


def opened_session(given: str) -> str:
    """Like `session_id`, but also imports a past session from the agent's own files."""
    try:
        return str(observer().command("open_past", session=session_id(given))["id"])
    except PulseError as error:
        if error.code == "not_found" and (
            whole := _expand(given, observer().command("past", query=given)["sessions"])
        ):
            return str(observer().command("open_past", session=whole)["id"])
        raise


def whole_text(session: str, start: dict[str, Any]) -> str:
    """Fetches the rest of a `Text` that was too long to travel whole."""
    if start["blob"] is None:
        return str(start["text"])
    text, offset = "", 0
    while offset is not None:
        chunk = observer().command("read_blob", session=session, blob=start["blob"], offset=offset)
        text, offset = text + chunk["text"], chunk["next"]
    return text
