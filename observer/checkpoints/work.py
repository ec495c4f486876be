"""What a session has done so far, for a thread that judges its next call."""

import asyncio
import time
from collections.abc import Callable, Collection, Coroutine, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from observer.checkpoints.log import ChangeLog, Row
from observer.checkpoints.objects import oid_of
from relay.protocol.errors import PulseError

WAIT_SECONDS = 10
MAX_HEADS = 10


@dataclass
class Record:
    root: str | None = None
    """None if the session has no checkpoints."""
    is_ignored: Callable[[str], bool] = lambda _: True
    """Whether a path lies outside them."""
    private: Collection[str] = ()
    """The folders of which nothing is ever saved."""
    is_skipped: Callable[[str], bool] = lambda _: False
    """Whether a path outside them is taken for build output, and not saved."""
    read: Callable[[str], bytes] = lambda _: b""
    """The content of a version."""
    changes: dict[str, list[Row]] = field(default_factory=dict)
    """By path, oldest first."""
    heads: Sequence[str] = ()
    """The commits that its latest turns began from."""
    calls: Sequence[tuple[float, float]] = ()
    """When its calls ran, since the observer started."""

    def read_log(self, log: ChangeLog, session: str) -> None:
        for row in log.changes(session):
            self.changes.setdefault(row.path, []).append(row)
        self.heads = list(dict.fromkeys(turn.head for turn in reversed(log.turns(session)) if turn.head))[
            :MAX_HEADS
        ]

    @cached_property
    def _replaced(self) -> dict[str, list[Row]]:
        found: dict[str, list[Row]] = {}
        for row in (row for rows in self.changes.values() for row in rows if oid_of(row.before)):
            found.setdefault(oid_of(row.before), []).append(row)
        return found

    def moved_from(self, row: Row) -> Row | None:
        """The change in which what `row` brought left another path."""
        others = self._replaced.get(oid_of(row.after), ())
        return next((each for each in others if each.path != row.path and each.turn <= row.turn), None)


Fetch = Callable[[bool], Coroutine[Any, Any, Record]]


class Work:
    """Make it on the event loop, and ask it from another thread. It fetches nothing until it is asked."""

    def __init__(self, fetch: Fetch) -> None:
        self._fetch, self._loop = fetch, asyncio.get_running_loop()
        self._records: dict[bool, Record] = {}

    def _get(self, whole: bool) -> Record:
        if whole not in self._records:
            try:
                self._records[whole] = asyncio.run_coroutine_threadsafe(
                    self._fetch(whole), self._loop
                ).result(WAIT_SECONDS)
            except TimeoutError:
                raise PulseError("failed", "a checkpoint is taking too long") from None
        return self._records[whole]

    def outline(self) -> Record:
        """Without the changes, which may need a checkpoint first."""
        return self._get(True in self._records)

    def record(self, on_wait: Callable[[float], None]) -> Record:
        """`on_wait` is told how long that took."""
        began_at = time.monotonic()
        record = self._get(True)
        on_wait(time.monotonic() - began_at)
        return record
