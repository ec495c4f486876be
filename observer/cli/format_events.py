"""Prints a session's events as text, from its history or while a task runs."""

import time
from collections.abc import Iterable, Iterator
from typing import Any

import click

from observer.cli import cards, output
from observer.cli.lookup import observer, whole_text
from observer.system.paths import Paths
from observer.system.text import count_of, one_line, without_escapes
from relay.protocol.errors import PulseError

SHOWN_OUTPUT = 200
SHOWN_THINKING = 100
POLL_SECONDS = 0.1
# The worker restarts an observer that has died.
RESTART_SECONDS = 60
INTERRUPTED = 130


def events(session: str, after: int = 0) -> Iterator[dict[str, Any]]:
    while page := observer().command("history", session=session, after=after, limit=1000)["events"]:
        yield from page
        after = page[-1]["seq"]


def _in_short(text: str) -> str:
    line = " ".join(without_escapes(text).split())
    return line[:SHOWN_OUTPUT] + "…" * (len(line) > SHOWN_OUTPUT)


def _line(event: dict[str, Any]) -> str | None:
    match event["type"]:
        case "prompt" if event["message"] is None:
            images = f" [{count_of(event['images'], 'image')}]" * bool(event["images"])
            return f"> {event['text']['text']}{images}"
        case "printed":
            return f"  {_in_short(event['text']['text'])}"
        case "thinking":
            return f"~ Thinking: {one_line(event['text']['text'], SHOWN_THINKING)}"
        case "marker":
            return f"--- {event['text']} ---"
        case "tool_call":
            return f"* {event['tool']}: {event['summary']}"
        case "tool_result":
            return f"  {event['status']}  {_in_short(event['output']['text'])}".rstrip()
        case "subagent":
            return f"* Subagent {event['name']} {event['status']}"
        case "decision":
            return f"  {event['outcome']} by {event['by']}" + (f": {event['note']}" if event["note"] else "")
        case "notice":
            return f"! {event['text']}"
        case "mail" if event["status"] != "queued":
            return f"> [{event['status']}, from {event['sender']}] {event['text']} {event['detail']}".rstrip()
        case "turn_end":
            figures = f"{event['seconds']:.0f} s, {event['turns']} turns, {output.cost(event)}"
            if count := event["file_count"]:
                figures += f", {count} file{'s' * (count != 1)} changed in turn {event['turn']}"
            return f"= {event['outcome']} ({figures}) {event['detail']}".rstrip()
        case _:
            return None


class EventPrinter:
    def __init__(self) -> None:
        self._open_reply: str | None = None
        self._totals: dict[str, str] = {}

    def show(self, event: dict[str, Any]) -> None:
        if event["type"] == "text":
            indent = "    " * bool(event["subagent"])
            if event["id"] != self._open_reply:
                self.finish()
                click.echo(indent, nl=False)
            self._open_reply = event["id"]
            click.echo(output.plain(event["text"]).replace("\n", f"\n{indent}"), nl=False)
        elif event["type"] == "subagent_progress":
            calls, tokens = count_of(event["calls"], "call"), count_of(event["tokens"], "token")
            self._totals[event["subagent"]] = f" ({calls}, {tokens})"
        elif line := _line(event):
            self.finish()
            if event["type"] == "subagent" and event["status"] == "finished":
                line += self._totals.get(event["id"], "")
            output.say("    " * bool(event["subagent"]) + line)

    def finish(self) -> None:
        if self._open_reply:
            click.echo()
        self._open_reply = None


def in_reading_order(history: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each reply in one piece, and what was reported late in its true place."""
    rows: list[dict[str, Any]] = []
    named: dict[object, dict[str, Any]] = {}
    for event in history:
        if event["type"] == "text" and event["id"] in named:
            named[event["id"]]["text"] += event["text"]
            continue
        if event["type"] in ("text", "tool_call", "prompt"):
            named[event.get("id", event["seq"])] = event
        later = named.get(event.get("before"))
        place = next((n for n in reversed(range(len(rows))) if rows[n] is later), 0) if later else len(rows)
        rows.insert(place, event)
    return rows


def show_history(session: str) -> None:
    printer, rows = EventPrinter(), in_reading_order(events(session))
    # A subagent's last totals may be reported after its end.
    for row in sorted(rows, key=lambda row: row["type"] != "subagent_progress"):
        if row["type"] == "prompt":
            row["text"]["text"] = whole_text(session, row["text"])
        printer.show(row)
    printer.finish()


class _Task:
    def __init__(self, session: str, message: str, after: int) -> None:
        self._session, self._message, self._after = session, message, after
        self._printer = EventPrinter()
        self._shown: set[str] = set()
        self._began = False
        self._outcome: str | None = None

    def step(self) -> str | None:
        """The outcome, once the task and the background work that it began have ended."""
        view = observer().command("session", session=self._session)
        state = view["state"]
        for event in events(self._session, self._after):
            self._after = event["seq"]
            self._printer.show(event)
            if event["type"] == "mail" and event["id"] == self._message:
                self._began = event["status"] == "delivered"
                self._outcome = "failed" if event["status"] in ("failed", "withdrawn") else None
            elif event["type"] == "turn_end" and self._began:
                self._outcome = event["outcome"]
        for card in observer().request("GET", "/api/pending") if state == "waiting" else ():
            if card["session"] == self._session and card["id"] not in self._shown:
                self._shown.add(card["id"])
                self._printer.finish()
                cards.show_card(card)
                output.say(
                    f"  Answer on your phone, or with `pulse approve {card['id']}` or `pulse deny {card['id']}`."
                )
        if state in ("working", "waiting", "stopping") or self._after > view["last_seq"]:
            return None
        if self._outcome == "background":
            return self._follow_jobs(view)
        return self._outcome

    def _follow_jobs(self, view: dict[str, Any]) -> str | None:
        for job in (job for job in view["jobs"] if job["id"] not in self._shown):
            self._shown.add(job["id"])
            output.say(f"! Waiting for background work (Ctrl-C leaves it running): {job['text']}")
        if view["state"] == "background":
            return None
        return (
            "done"
            if view["state"] in ("idle", "ended") and view["last_task"]["outcome"] == "background"
            else "stopped"
        )


def follow(session: str, message: str, text: str, after: int) -> int:
    task, answered_at, interrupted = _Task(session, message, after), time.monotonic(), False
    while True:
        try:
            if outcome := task.step():
                break
            answered_at = time.monotonic()
            time.sleep(POLL_SECONDS)
        except PulseError as error:
            if (
                error.code != "offline"
                or not Paths.find().marker.exists()
                or time.monotonic() - answered_at > RESTART_SECONDS
            ):
                raise
            time.sleep(POLL_SECONDS)
        except KeyboardInterrupt:
            if interrupted or observer().command("session", session=session)["state"] == "background":
                return INTERRUPTED
            interrupted = True
            observer().command("interrupt", session=session)
    view = observer().command("session", session=session)
    for expired in view["expired"] if outcome == "blocked" else ():
        output.say(cards.how_to_continue(expired["id"]))
    if outcome == "paused":
        output.say(f"To go on when the limit resets: `pulse continue {session}`")
    if outcome == "failed":
        click.echo(
            output.plain(f"The task failed: {text}\n{view['detail']}"),
            err=True,
        )
    return {"done": 0, "interrupted": INTERRUPTED}.get(outcome, 1)
