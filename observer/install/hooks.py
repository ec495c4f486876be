"""Pulse's entries in Claude Code's `hooks` setting, whose shape Codex's shares."""

import contextlib
import shlex
import sys
from collections.abc import Iterator
from typing import Any

from observer.install.claude import Version
from observer.install.settings_file import JsonPath, SettingsFile
from observer.system.paths import HANDLER, PACKAGE, Paths

Entry = dict[str, Any]

# A card lasts as long as its dialog, and SIDECAR_APPROVAL_TIMEOUT is a day at most.
WEEK = 7 * 24 * 3600
REPORT_TIMEOUT = 30

# In the state folder, beside a copy of the handler.
RUN_SH = "hooks/run.sh"
GATE_STATUS = "Pulse gate: a held call waits for your phone, or see `pulse pending`"

_OURS = "observer/hooks/sidecar_hook.py"
_EVENTS: dict[str, Entry] = {
    "PreToolUse": {
        "timeout": WEEK,
        # Without this, a handler that is killed lets the call run.
        "onFailure": "block",
        "statusMessage": GATE_STATUS,
    },
    "PreSkillShellCommand": {"timeout": WEEK, "onFailure": "block"},
    "PermissionRequest": {
        "timeout": WEEK,
        "statusMessage": "Pulse: asking your phone (`pulse back` asks here)",
    },
    "Elicitation": {"timeout": WEEK, "statusMessage": "Pulse: asking your phone (`pulse back` asks here)"},
    **{
        event: {"timeout": REPORT_TIMEOUT}
        for event in (
            "PostToolUse",
            "PostToolUseFailure",
            "UserPromptSubmit",
            "MessageDisplay",
            "Stop",
            "StopFailure",
            "Interrupt",
            "SubagentStart",
            "SubagentStop",
            "SessionStart",
            "Notification",
        )
    },
    "SessionEnd": {},
}
# The first version that knows each event and key. Before 2.1.101, an unknown event makes Claude Code ignore the
# whole file, the user's deny rules included. An unknown key is dropped whenever Claude Code saves the file.
_SINCE: dict[str, Version] = {
    "SessionStart": (1, 0, 62),
    "SessionEnd": (1, 0, 85),
    "SubagentStart": (2, 0, 44),
    "statusMessage": (2, 0, 44),
    "PermissionRequest": (2, 0, 45),
    "PostToolUseFailure": (2, 0, 56),
    "asyncRewake": (2, 1, 64),
    "Elicitation": (2, 1, 76),
    "StopFailure": (2, 1, 78),
    "MessageDisplay": (2, 1, 152),
    "onFailure": (2, 1, 295),
    "PreSkillShellCommand": (2, 1, 332),
    "Interrupt": (2, 1, 335),
}


def interpreter() -> str:
    """Prefers a checkout's own Python, so that `python setup.py` and `pulse install` write the same entries."""
    own = PACKAGE.parent / ".venv" / "bin" / "python"
    return str(own) if own.exists() else sys.executable


def command(paths: Paths, event: str) -> str:
    marker, script = (shlex.quote(str(path)) for path in (paths.marker, paths.state / RUN_SH))
    arguments = shlex.join([interpreter(), str(HANDLER), str(paths.state), event])
    return f"[ -e {marker} ] && [ -e {script} ] || exit 0; set -- {arguments}; . {script}"


def is_ours(text: str) -> bool:
    return _OURS in text


def entries(paths: Paths, version: Version | None) -> dict[str, list[Entry]]:
    """The entries for a version of Claude Code, or for the newest. While Pulse is off they exit at once.

    They are shell text rather than `args`: a Claude Code too old for `args` would start a bare shell, and
    that would run the payload on its stdin.
    """

    def known(name: str) -> bool:
        return not version or version >= _SINCE.get(name, ())

    def entry(event: str, options: Entry) -> Entry:
        known_options = {key: options[key] for key in options if known(key)}
        return {"type": "command", "command": command(paths, event)} | known_options

    wanted = {event: [entry(event, options)] for event, options in _EVENTS.items()}
    # A waiter runs in the background, to wake an idle session for a message.
    # A prompt starts one too, since a turn that is stopped, interrupted or fails fires no `Stop`.
    for event in ("SessionStart", "UserPromptSubmit", "Stop") if known("asyncRewake") else ():
        wanted[event].append(entry("Wait", {"asyncRewake": True, "timeout": WEEK}))
    return {event: wanted[event] for event in wanted if known(event)}


def programs_in(command: str) -> tuple[str, str]:
    """The Python and the handler of an installed command, whichever version of Pulse wrote it."""
    with contextlib.suppress(ValueError):
        words = [word for word in shlex.split(command) if word not in ("-I", "-S")]
        at = max(index for index, word in enumerate(words) if word.endswith(_OURS))
        return words[at - 1], words[at]
    return "", ""


def editable_events(settings: SettingsFile) -> Entry:
    events: Entry = settings.value.get("hooks", {})
    settings.expect(events, dict, "hooks")
    for event in _EVENTS:
        settings.expect(events.get(event, []), list, event)
    return events


def _ours(events: object) -> Iterator[tuple[JsonPath, Entry, Entry]]:
    """The place of each of Pulse's entries in the `hooks` setting, its group and the entry."""
    for event, groups in events.items() if isinstance(events, dict) else ():
        for number, group in enumerate(groups if isinstance(groups, list) else ()):
            listed = group.get("hooks") if isinstance(group, dict) else None
            for index, entry in enumerate(listed if isinstance(listed, list) else ()):
                if isinstance(entry, dict) and is_ours(str(entry.get("command"))):
                    yield ("hooks", event, number, "hooks", index), group, entry


def _matches_all(group: Entry) -> bool:
    return group.get("matcher", "") in ("", "*")


def gate_command(settings: Entry, paths: Paths) -> str:
    """The installed command that takes every tool call to this Pulse, or ""."""
    for place, group, entry in _ours(settings.get("hooks")):
        is_gate = place[1] == "PreToolUse" and _matches_all(group) and not entry.keys() & {"async", "if"}
        if is_gate and shlex.quote(str(paths.marker)) in entry["command"]:
            return str(entry["command"])
    return ""


def outdated(settings: SettingsFile, paths: Paths, version: Version | None) -> list[str]:
    """The events whose entries are missing, doubled, narrowed, unknown to `version` or from another install."""
    wanted = entries(paths, version)
    found: dict[str, list[Entry | None]] = {}
    for place, group, entry in _ours(editable_events(settings)):
        found.setdefault(str(place[1]), []).append(entry if _matches_all(group) else None)
    return [event for event in wanted | found if found.get(event) != wanted.get(event)]


def remove(settings: SettingsFile, events: list[str] | None = None) -> int:
    removed = 0
    while found := [
        item for item in _ours(editable_events(settings)) if events is None or item[0][1] in events
    ]:
        place, group, _ = found[-1]
        settings.remove(place[:3] if len(group["hooks"]) == 1 else place)
        removed += 1
    return removed


def add(settings: SettingsFile, event: str, group: list[Entry]) -> None:
    if "hooks" not in settings.value:
        settings.add((), "hooks", {})
    if event not in settings.value["hooks"]:
        settings.add(("hooks",), event, [])
    settings.add(("hooks", event), None, {"hooks": group})


def install(settings: SettingsFile, paths: Paths, version: Version | None) -> list[str]:
    """Returns the events that changed."""
    events = outdated(settings, paths, version)
    remove(settings, events)
    for event, wanted in entries(paths, version).items():
        if event in events:
            add(settings, event, wanted)
    return events


def refit(settings: SettingsFile, paths: Paths, version: Version | None) -> None:
    """Saves the entries for `version`, if those in the file are exactly Pulse's own for another version."""
    is_intact = any(not outdated(settings, paths, other) for other in _SINCE.values())
    if version and is_intact and install(settings, paths, version):
        settings.save()
