"""Sentences for a card."""

from collections.abc import Sequence

from observer.system.text import count_of

MAX_NAMED = 3


def size(length: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if length >= scale:
            return f"{length / scale:,.{int(length < 10 * scale)}f} {unit}"
    return count_of(int(length), "byte")


def some(names: Sequence[str]) -> str:
    """The first few."""
    shown = (
        list(names)
        if len(names) <= MAX_NAMED + 1
        else [*names[:MAX_NAMED], f"{len(names) - MAX_NAMED:,} more"]
    )
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
