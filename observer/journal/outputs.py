"""Shorter forms of a tool's output, for slow links. The journal serves the rest as the blob `output:SEQ`."""

from observer.system.text import one_line, without_escapes
from relay.protocol.base import Text
from relay.protocol.events import Event, ToolResult

SHORT = 160


def describe_long_outputs(events: list[Event]) -> None:
    """Puts one line in place of each."""
    for event in events:
        if isinstance(event, ToolResult) and event.output.size > SHORT:
            output, lines = event.output, without_escapes(event.output.text).strip().split("\n")
            words = f"{one_line(lines[0], 60)} … {len(lines)} lines … {one_line(lines[-1], 60)}"
            text = f"{one_line(lines[0], 120)} …" if output.blob or len(lines) < 3 else words
            event.output = Text(text=text, size=output.size, blob=output.blob or f"output:{event.seq}")


def drop_long_outputs(events: list[Event]) -> None:
    """Leaves only the size and the blob of each."""
    for event in events:
        if isinstance(event, ToolResult) and event.output.size > SHORT:
            event.output.text = ""
