"""Printing for people and for programs."""

import json
import time
from collections.abc import Sequence
from typing import Any

import click

ECHOED = 2000

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def plain(text: str) -> str:
    """Spells out control and invisible characters, so that an agent's text cannot drive the terminal."""
    odd = (c for c in set(text) if not (c.isprintable() or c in "\n\t"))
    spelled = {ord(c): c.encode("unicode_escape").decode() for c in odd}
    return text.translate(spelled) if spelled else text


def say(text: str = "") -> None:
    click.echo(plain(text))


def echoed(text: str) -> str:
    """The user's text, for an error that gives it back. A piped file would bury the cause."""
    return text if len(text) <= ECHOED else f"{text[:ECHOED]}… ({len(text):,} characters)"


def cost(spent: dict[str, Any]) -> str:
    """Of a usage, a task or a digest."""
    usd = spent["cost_usd"]
    amount = "<$0.01" if 0 < usd < 0.005 else f"${usd:.2f}"
    return (f"${usd:.2f}+" if usd >= 0.005 else "cost unknown") if spent["cost_incomplete"] else amount


def clock_time(at: float) -> str:
    return time.strftime(
        "%H:%M" if abs(at - time.time()) < 20 * 3600 else "%a %d %b %H:%M", time.localtime(at)
    )


def as_json(value: object) -> None:
    click.echo(json.dumps(value))


def table(header: Sequence[str], rows: Sequence[Sequence[str]], empty: str) -> None:
    if not rows:
        say(empty)
        return
    cells = [[plain(" ".join(cell.split())) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def pairing_code(url: str) -> None:
    import segno

    segno.make_qr(url, error="L").terminal(compact=True, border=2)
    say("Scan this with your phone, or open the link. It pairs one device, within ten minutes.")
    say(
        f"If you have the app for another machine, scan it there: Settings, Pair another machine.\n\n  {url}\n"
    )
