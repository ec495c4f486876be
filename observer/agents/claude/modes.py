"""Claude Code's permission modes, by the names that its command line takes."""

from observer.model.approval import Approval
from relay.protocol.state import Choice

BYPASS = "bypassPermissions"
MODES = {
    mode: Choice(value=mode, label=label, description=text)
    for mode, label, text in (
        ("manual", "Ask", "Asks before edits and commands"),
        ("acceptEdits", "Accept edits", "Asks before commands only"),
        ("auto", "Auto", "Claude Code decides what needs asking"),
        ("plan", "Plan", "Reads and plans, and changes nothing"),
        ("dontAsk", "Never ask", "Denies whatever would ask"),
        (BYPASS, "Bypass", "Asks nothing. Pulse's gate still applies"),
    )
}


def from_hook(mode: str | None) -> str | None:
    return "manual" if mode == "default" else mode


def for_hook(mode: str) -> str:
    return "default" if mode == "manual" else mode


def kept(reported: str | None) -> str | None:
    """The mode in which a desk's conversation goes on elsewhere. None is the default in the user's settings.

    The desk may have left a mode unseen, so the two that ask the least are not kept.
    """
    mode = from_hook(reported)
    return mode if mode in MODES and mode not in ("auto", BYPASS) else None


def offer(approval: Approval, current: str | None) -> Approval:
    """For a card of Claude Code's own prompt, since only the answer to that can change its mode.

    Claude Code ignores bypass there, and after `dontAsk` no card would offer a way back.
    """
    if approval.card.kind == "question" or approval.subagent:
        return approval
    others = (mode for mode in ("manual", "acceptEdits", "auto", "plan") if mode != from_hook(current))
    return approval.update(modes=[MODES[mode] for mode in others])
