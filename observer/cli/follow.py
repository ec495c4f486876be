"""Follows one session as it changes, for `pulse run`, `pulse wait` and `pulse log -f`."""

import sys
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlencode

import click

from observer.cli import cards, format_events, output
from observer.cli.lookup import observer
from observer.cli.restarts import Reconnector
from observer.client import Client
from observer.system.paths import Paths
from relay.protocol.errors import PulseError

# As timeout(1) and the shell have them.
TIMED_OUT, INTERRUPTED = 124, 130
# The observer writes something more often than this.
SILENT_SECONDS = 120
# A slash command may begin no turn at all.
WAKE_SECONDS = 5


def exit_status(outcome: str) -> int:
    return {"done": 0, "interrupted": INTERRUPTED}.get(outcome, 1)


class Follower:
    """Yields each `event` after `after` once and in order, each open `card`, and each new state of the `session`.

    With `after` None it yields no events. It can be iterated again, and goes on where it was.
    """

    def __init__(self, session: str, after: int | None, timeout: float | None = None) -> None:
        self.session, self.after = session, after
        self._reconnector = Reconnector(timeout)

    def __iter__(self) -> Iterator[tuple[str, dict[str, Any]]]:
        path = f"/api/events?{urlencode({'session': self.session})}"
        while True:
            try:
                client = Client(Paths.find(), SILENT_SECONDS)
                for kind, data in client.stream(path, self._reconnector.seconds_left):
                    yield from self._take(kind, data)
            except PulseError as error:
                self._reconnector.recover(error)

    def _take(self, kind: str, data: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
        if kind == "removed" or (kind == "snapshot" and not data["sessions"]):
            raise PulseError("not_found", f"Session {self.session} was deleted")
        if kind == "snapshot":
            for event in () if self.after is None else format_events.events(self.session, self.after):
                yield from self._take("event", {"event": event})
            yield from (("card", card) for card in data["cards"])
            yield "session", data["sessions"][0]
        elif kind != "event":
            yield kind, data
        elif self.after is not None and data["event"]["seq"] > self.after:
            self.after = data["event"]["seq"]
            yield kind, data["event"]


def outcome_of(view: dict[str, Any]) -> str | None:
    """How the session's task ended. None while it, its background work or a message that follows it is to come."""
    state, last = view["state"], view["last_task"]
    outcome = (
        state if state in ("stopped", "failed", "blocked", "paused") else last["outcome"] if last else "done"
    )
    outcome = "done" if outcome == "background" else outcome
    has_more = any(not message["after"] or outcome == "done" for message in view["queue"])
    is_under_way = state in ("working", "waiting", "background", "stopping")
    return None if is_under_way or has_more or (view["pause"] and view["pause"]["continues"]) else outcome


def _is_waking(view: dict[str, Any]) -> bool:
    """A desk session is idle for a moment between taking a message and beginning its turn."""
    if view["state"] != "idle" or time.time() - view["updated_at"] > WAKE_SECONDS:
        return False
    latest = observer().command("history", session=view["id"], before=view["last_seq"] + 1, limit=1)["events"]
    return any(event["type"] == "mail" and event["status"] in ("queued", "delivered") for event in latest)


def await_outcome(session: str, timeout: float | None) -> tuple[str, dict[str, Any]]:
    follower = Follower(session, None, timeout)
    while True:
        views = (data for kind, data in follower if kind == "session")
        outcome, view = next((outcome, view) for view in views if (outcome := outcome_of(view)))
        if not _is_waking(view):
            return outcome, view
        time.sleep(0.1)


class Printer:
    """Prints what a `Follower` yields. With `as_json` the events are JSON Lines, and hints go to standard error."""

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._events = format_events.EventPrinter()
        self._shown: set[str] = set()

    def hint(self, text: str, once_for: str | None = None) -> None:
        if once_for not in self._shown:
            self._shown |= {once_for} if once_for else set()
            self._events.finish()
            click.echo(output.plain(text), err=self._as_json)

    def show(self, kind: str, data: dict[str, Any]) -> None:
        if kind == "event":
            (output.as_json if self._as_json else self._events.show)(data)
        elif kind == "card" and data["status"] in ("pending", "desk") and data["id"] not in self._shown:
            how = f"Answer on your phone, or with `pulse approve {data['id']}` or `pulse deny {data['id']}`."
            self.hint(cards.describe(data) + f"\n  {how}" * (data["status"] == "pending"), data["id"])


def follow_log(session: str, after: int, as_json: bool) -> None:
    printer = Printer(as_json)
    try:
        for kind, data in Follower(session, after):
            printer.show(kind, data)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


class _Task:
    """The task that one message begins."""

    def __init__(self, session: str, message: str, after: int, printer: Printer) -> None:
        self._follower, self._message, self._printer = Follower(session, after), message, printer
        self._began = False
        self._outcome: str | None = None

    def wait(self) -> tuple[str, dict[str, Any]]:
        """The outcome and the session, once the task and the background work that it began have ended."""
        steps = ((self._step(kind, data), data) for kind, data in self._follower)
        return next((outcome, view) for outcome, view in steps if outcome)

    def _step(self, kind: str, data: dict[str, Any]) -> str | None:
        self._printer.show(kind, data)
        if kind == "event" and data["type"] == "mail" and data["id"] == self._message:
            self._began = data["status"] == "delivered"
            self._outcome = "failed" if data["status"] in ("failed", "withdrawn") else None
        elif kind == "event" and data["type"] == "turn_end" and self._began:
            self._outcome = data["outcome"]
        return self._ending(data) if kind == "session" else None

    def _ending(self, view: dict[str, Any]) -> str | None:
        state = view["state"]
        if state in ("working", "waiting", "stopping") or (self._follower.after or 0) > view["last_seq"]:
            return None
        if self._outcome != "background":
            return self._outcome
        for job in view["jobs"]:
            self._printer.hint(
                f"! Waiting for background work (Ctrl-C leaves it running): {job['text']}", job["id"]
            )
        if state == "background":
            return None
        has_finished = state in ("idle", "ended") and view["last_task"]["outcome"] == "background"
        return "done" if has_finished else "stopped"


def follow_task(session: str, message: str, text: str, after: int, as_json: bool) -> int:
    printer = Printer(as_json)
    task, interrupted = _Task(session, message, after, printer), False
    while True:
        try:
            outcome, view = task.wait()
            break
        except KeyboardInterrupt:
            if interrupted or observer().command("session", session=session)["state"] == "background":
                return INTERRUPTED
            interrupted = True
            observer().command("interrupt", session=session)
    for expired in view["expired"] if outcome == "blocked" else ():
        printer.hint(cards.how_to_continue(expired["id"]))
    if outcome == "paused":
        printer.hint(f"To go on when the limit resets: `pulse continue {session}`")
    if outcome == "failed":
        click.echo(output.plain(f"The task failed: {output.echoed(text)}\n{view['detail']}"), err=True)
    if as_json:
        output.as_json(result(outcome, view))
    return exit_status(outcome)


def result(outcome: str, view: dict[str, Any]) -> dict[str, Any]:
    about = {"session": view["id"], "outcome": outcome, "detail": view["detail"], "usage": view["usage"]}
    return {"type": "result", **about, **observer().request("GET", f"/api/sessions/{view['id']}/reply")}
