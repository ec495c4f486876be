"""Sessions that were open before Pulse came on. Until one fires a hook, only Claude Code's listing tells of it."""

import contextlib

from pydantic import ValidationError

from observer.agents.claude import processes, transcript
from observer.agents.claude.mail import Caller
from observer.agents.claude.payloads import Hook
from observer.agents.claude.processes import Listing
from observer.agents.claude.recorder import Recorder
from observer.system.paths import claude_folder
from observer.system.processes import ProcessId


def missed_starts() -> list[tuple[Hook, Caller]]:
    """For each session that a person has open, the hook that it would have begun with. It blocks."""
    folder, found = claude_folder(), []
    for each in processes.listings(folder):
        attended = each.entrypoint == "cli"
        if each.kind == "interactive" and (attended or processes.family_of(each.pid, each.pid).has_host):
            path = next(map(str, transcript.locate(folder, each.sessionId)), None)
            with contextlib.suppress(ValidationError):
                hook = Hook(
                    hook_event_name="SessionStart",
                    session_id=each.sessionId,
                    cwd=each.cwd,
                    transcript_path=path,
                )
                found.append((hook, Caller(f"listed-{each.pid}", ProcessId.of(each.pid), each.pid, attended)))
    return found


def follow(recorder: Recorder, listings: list[Listing]) -> None:
    """In a transaction. The listing also ends such a turn, as it does any whose hook was missed."""
    for listing in listings if recorder.state.unheard else ():
        if listing.status == "busy":
            recorder.start_turn(listing.pid)
