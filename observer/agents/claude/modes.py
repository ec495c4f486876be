"""Claude Code's permission modes, by the names that its command line takes."""

from relay.protocol.state import Choice

MODES = {
    mode: Choice(value=mode, label=label, description=text)
    for mode, label, text in (
        ("manual", "Ask", "Asks before edits and commands"),
        ("acceptEdits", "Accept edits", "Asks before commands only"),
        ("auto", "Auto", "Claude Code decides what needs asking"),
        ("plan", "Plan", "Reads and plans, and changes nothing"),
        ("dontAsk", "Never ask", "Denies whatever would ask"),
        ("bypassPermissions", "Bypass", "Asks nothing. Pulse's gate still applies"),
    )
}


def from_hook(mode: str | None) -> str | None:
    return "manual" if mode == "default" else mode


def for_hook(mode: str) -> str:
    return "default" if mode == "manual" else mode


def offered_in(current: str | None) -> list[Choice]:
    """With an approval. Claude Code ignores bypass there, and after `dontAsk` no card would offer a way back."""
    return [MODES[mode] for mode in ("manual", "acceptEdits", "auto", "plan") if mode != from_hook(current)]
