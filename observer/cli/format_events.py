"""Prints a session's events as text, from its history or as they come."""

from collections.abc import Iterable, Iterator
from typing import Any

import click

from observer.cli import output
from observer.cli.lookup import observer, whole_text
from observer.system.text import count_of, one_line, without_escapes

SHOWN_OUTPUT = 200
SHOWN_THINKING = 100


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
        case "decision" if event["tool"] == "ask_user":
            how = "answered" if event["outcome"] == "approved" else event["outcome"]
            return f"? {event['summary']}\n  {how} by {event['by']}" + f": {event['note']}" * bool(
                event["note"]
            )
        case "decision":
            return f"  {event['outcome']} by {event['by']}" + (f": {event['note']}" if event["note"] else "")
        case "notice":
            return f"! {event['text']}"
        case "mail" if event["status"] != "queued":
            return f"> [{event['status']}, from {event['sender']}] {event['text']} {event['detail']}".rstrip()
        case "turn_end":
            figures = f"{event['seconds']:.0f} s, {count_of(event['turns'], 'turn')}, {output.cost(event)}"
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
            # A prompt that came through Pulse is printed as its delivery, the row before it.
            named[event.get("id", event["seq"])] = rows[-1] if rows and event.get("message") else event
        later = named.get(event.get("before"))
        place = next((n for n in reversed(range(len(rows))) if rows[n] is later), 0) if later else len(rows)
        rows.insert(place, event)
    return rows


def show_history(session: str) -> int:
    """Returns the last `seq` that it has shown."""
    history = list(events(session))
    printer, rows = EventPrinter(), in_reading_order(history)
    # A subagent's last totals may be reported after its end.
    for row in sorted(rows, key=lambda row: row["type"] != "subagent_progress"):
        if row["type"] == "prompt":
            row["text"]["text"] = whole_text(session, row["text"])
        printer.show(row)
    printer.finish()
    return history[-1]["seq"] if history else 0
