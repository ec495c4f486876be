"""The windows of the calls that may change files: when each opens, pauses for a person, and closes."""

import math
import re
import time
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass

from observer.checkpoints.attribution import Window
from observer.checkpoints.vault import Key
from observer.model import task
from observer.model.calls import Call
from observer.model.session import Session
from relay.protocol.cards import Card

# How late Pulse may hear that a call runs, if the agent does not wait for Pulse or the desk has approved it.
HEARD_LATE_SECONDS = 3
# How late a result's hook may arrive.
RESULT_LATE_SECONDS = 1
FORMATTER_SECONDS = 5
KEPT_SECONDS = 120
RECORDING_SECONDS = 30
MAX_REMEMBERED = 1000
# Added to a call's id, for the window of what it has left running.
_DETACHED = "&"
_DETACHES = re.compile(r"(?<![&>|<])&(?![^\s);'\"])|\b(nohup|setsid|disown)\b")


@dataclass
class Watched:
    call: Call
    cwd: str
    waited: bool
    """The agent waited for Pulse before it made the call."""
    joined_late: bool = False
    """Pulse joined the session after the call had begun."""
    asked_at: float | None = None
    """When the agent asked a person about it."""


class Windows:
    def __init__(self, on_backdated: Callable[[Window], None]) -> None:
        """`on_backdated` is told of a window that turns out to have opened a moment ago."""
        self.by_call: dict[Key, Window] = {}
        self.calls: dict[Key, Watched] = {}
        self.ran: defaultdict[str, deque[tuple[float, float]]] = defaultdict(
            lambda: deque(maxlen=MAX_REMEMBERED)
        )
        """By session: when its latest calls began and ended."""
        self._on_backdated = on_backdated

    def of(self, session: Session) -> dict[Key, Window]:
        return {key: window for key, window in self.by_call.items() if key[0] == session.id}

    def awaiting_comparison(self) -> list[str]:
        ended = (each for each in self.by_call.values() if each.has_ended and not each.is_compared)
        return [path for window in ended for path in window.watched]

    def open(self, key: Key, window: Window, watched: Watched) -> None:
        self.end_formatting(key[0])
        self.by_call[key] = window
        if not watched.waited:
            self._on_backdated(window)
        if watched.joined_late:
            # The call may have run before Pulse knew of the turn, when the user may have been editing too.
            earlier = {
                "start": window.start - HEARD_LATE_SECONDS,
                "end": window.start,
                "runs_programs": False,
            }
            self._on_backdated(window.model_copy(update=earlier))

    def end_formatting(self, session_id: str) -> None:
        for window in (each for each in self.by_call.values() if each.session == session_id):
            window.named_until = min(window.named_until, time.time())

    def follow_prompts(self, session: Session) -> None:
        """While the agent's own dialog is open, a call changes nothing. It has no card if no device is paired."""
        for name, call in session.private.calls.items():
            watched, window = self.calls.get((session.id, name)), self.by_call.get((session.id, name))
            if not (watched and window and call.prompted):
                continue
            if call.ran:
                self._resume(window, watched.asked_at or 0)
            elif watched.asked_at is None and not call.grants:
                watched.asked_at, window.start = time.time(), math.inf

    def follow_card(self, card: Card) -> None:
        if (window := self.by_call.get((card.session, card.call))) and not window.has_ended:
            if card.status in ("pending", "desk"):
                window.start = math.inf
            elif card.status in ("approved", "withdrawn"):
                self._resume(window, card.created_at)

    def _resume(self, window: Window, asked_at: float) -> None:
        if window.is_paused and not window.has_ended:
            window.start = max(time.time() - HEARD_LATE_SECONDS, asked_at)
            self._on_backdated(window)

    def note_duration(self, key: Key, seconds: float) -> None:
        """For a call that has just ended. It tells when a dialog at the desk was answered."""
        window, watched = self.by_call.get(key), self.calls.get(key)
        if window and watched and watched.asked_at and not window.has_ended:
            began_at = time.time() - seconds
            window.certain_from = began_at - RESULT_LATE_SECONDS
            window.start = min(window.start, max(began_at - HEARD_LATE_SECONDS, watched.asked_at))
            self._on_backdated(window)

    def close(self, key: Key, status: str) -> Call | None:
        """Returns the call, if it ran and is known."""
        watched, window, now = self.calls.pop(key, None), self.by_call.get(key), time.time()
        if window is None or window.has_ended:
            return None
        if status == "ok" and watched:
            self._resume(window, watched.asked_at or now)
        window.end = now
        if status == "denied" or window.is_paused:
            window.start, window.saved, window.watched = math.inf, {}, []
            return None
        self.ran[key[0]] += [(max(window.start, window.certain_from), now)] * window.is_certain
        window.named_until = now + FORMATTER_SECONDS * (not window.is_command)
        call = watched.call if watched else None
        if (
            call
            and call.kind == "command"
            and (call.input.get("run_in_background") or _DETACHES.search(call.body))
        ):
            # The user may be editing too, so what it writes from here on is certain only where it names the file.
            later = {"start": now, "end": math.inf, "runs_programs": False, "saved": {}, "watched": []}
            later["is_detached"] = window.leaves_job = True
            self.by_call[key[0], key[1] + _DETACHED] = window.model_copy(update=later)
        return call

    def review(self, key: Key, session: Session | None) -> None:
        """Closes the window of a call that will report no result, and forgets one that can explain nothing more."""
        window = self.by_call[key]
        if not (window.has_ended or (session and self._may_run(session, key, window))):
            self.close(key, "unknown")
        if window.is_compared and window.end < time.time() - KEPT_SECONDS:
            del self.by_call[key]

    def _may_run(self, session: Session, key: Key, window: Window) -> bool:
        lifecycle = session.lifecycle
        if key[1].endswith(_DETACHED):
            return (lifecycle.is_busy and window.turn == session.private.turns) or task.has_own_jobs(session)
        is_new = (
            key in self.calls and not session.knows(key[1]) and time.time() - window.start < RECORDING_SECONDS
        )
        return lifecycle.live and (is_new or (key[1] in session.private.calls and lifecycle.is_busy))
