"""What an asked agent may do. It is worked out at each call, so it follows its askers' settings as they change."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from observer.approvals.describe import MAX_PATH
from observer.model.asks import OwnEdits
from observer.model.calls import Call
from observer.model.inbox import name_of
from observer.model.session import Session
from observer.risk.words import UNKNOWN

_OWN_EDITS: dict[str | None, OwnEdits] = {
    "plan": "never",
    "dontAsk": "never",
    "acceptEdits": "free",
    "auto": "free",
    "bypassPermissions": "free",
}
# Agents divide their tools differently, so blocking one of these blocks every tool of its kind.
_KINDS = {"Bash": "command", "Edit": "edit", "Write": "edit", "Read": "read", "Agent": "agent"}
_FROM_PATTERN = re.compile(rf"[^/]*[*?\[{UNKNOWN}].*", re.DOTALL)


@dataclass(frozen=True)
class Limit:
    action: Literal["wait", "deny"]
    reason: str


def own_edits(session: Session) -> OwnEdits:
    """Where Pulse cannot tell, an edit takes a card."""
    if session.private.ask and not session.private.ask.write:
        return "never"
    found = _OWN_EDITS.get(session.view.permission_mode, session.private.own_edits)
    return "free" if found == "asked" and session.view.config.auto_accept_edits else found


def _plain_name(tool: str) -> str:
    """OpenCode calls `mcp__SERVER__TOOL` `SERVER_TOOL`."""
    return tool.removeprefix("mcp__").replace("__", "_")


def _is_blocked(call: Call, asker: Session) -> bool:
    return any(
        _plain_name(name) == _plain_name(call.tool) or _KINDS.get(name) == call.kind
        for name in asker.view.config.deny_tools
    )


def limit(session: Session, askers: Sequence[Session], call: Call) -> Limit | None:
    """`askers` are the session that asked this one, the one that asked that, and so on."""
    if (ask := session.private.ask) is None:
        return None
    if any(_is_blocked(call, asker) for asker in askers):
        return Limit("deny", f"The session that asked you may not use {call.tool}, so neither may you.")
    if call.widens:
        return Limit("deny", "An asked agent may not leave or widen its sandbox.")
    # A subagent's `isolation` makes a worktree, or runs it on another machine.
    if call.rating.level == "read-only" and not (call.kind == "agent" and call.input.get("isolation")):
        return Limit("wait", f"It may read outside the folder, in {call.outside}") if call.outside else None
    rights = {own_edits(asker) for asker in askers}
    if not ask.write or not askers or "never" in rights:
        return Limit(
            "deny",
            "You may only read here, and Pulse cannot tell that this call changes nothing. "
            "Do not get the same effect another way. Answer from what you can read.",
        )
    if call.ask or (call.edits_project and call.rating.level != "destructive" and rights == {"free"}):
        return None
    return Limit("wait", f"Asked by {name_of(askers[0].view)}, which might not be allowed to do this")


def first_outside(call: Call, folder: str) -> str:
    """The first thing outside the folder that the call names. It blocks."""
    inside = os.path.join(os.path.realpath(folder), "")
    for path in (path for path in call.rating.named if len(path) < MAX_PATH):
        # A word that only looks like a path, such as a pattern, names nothing. A glob names its folder.
        start = len(inside) * path.startswith(inside)
        real = os.path.realpath(path[:start] + _FROM_PATTERN.sub("", path[start:]) or folder)
        if path != "/" and os.path.exists(real) and not f"{real}/".startswith((inside, "/dev/")):
            return real
    return ""
