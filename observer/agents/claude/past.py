"""The conversations that Claude Code keeps on disk: lists them, and opens them in the journal."""

import contextlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from observer.agents.adapter import Adapter
from observer.agents.claude import command_line, processes, transcript
from observer.agents.claude.controller import ClaudeController
from observer.agents.claude.records import Entry
from observer.agents.claude.state import moved_to
from observer.model.session import Session
from observer.system.paths import claude_folder
from observer.system.tasks import run_query
from observer.system.text import one_line
from relay.protocol.results import PastSession

# A listing reads only the two ends of a file, in steps of this size. Claude Code repeats its titles near the end.
STEP_BYTES = 32_000
MAX_PROMPT = 300
_SESSION_FILE = re.compile(r"(?!agent-)\w[\w.-]{0,127}\.jsonl", re.ASCII)


@dataclass(frozen=True)
class _Summary:
    listed: PastSession
    started_at: float
    continued_in: str | None
    """The conversation moved to the background under this id, whose file begins with a copy of this one."""


def _head(path: Path) -> list[Entry]:
    """Up to the first prompt that says what the session is about."""
    entries, offset = [], 0
    while (
        offset < transcript.CATCH_UP_BYTES
        and (chunk := transcript.read(path, offset, STEP_BYTES // 8)).end > offset
    ):
        entries += chunk.entries
        offset = chunk.end
        if any((typed := each.typed) and typed.kind != "local" and typed.text for each in chunk.entries):
            break
    return entries


def _tail(path: Path, size: int) -> list[Entry]:
    """From before the last message."""
    length = 2 * STEP_BYTES
    while True:
        entries = transcript.read(path, max(size - length, 0), length).entries
        if any(entry.timestamp for entry in entries) or length >= min(size, transcript.CATCH_UP_BYTES):
            return entries
        length *= 4


def _summarise(path: Path, status: os.stat_result) -> _Summary | None:
    head = _head(path)
    cwd = next((entry.cwd for entry in head if entry.cwd and not entry.isSidechain), None)
    if cwd is None:
        return None
    entries = head + _tail(path, status.st_size)
    typed = [each for entry in head if (each := entry.typed) and each.text]
    prompt = min(typed, key=lambda each: each.kind == "local").text if typed else ""
    names = [entry.title for entry in entries if entry.type == "custom-title"]
    generated = [entry.title for entry in entries if entry.type in ("ai-title", "summary")]
    times = [entry.timestamp.timestamp() for entry in entries if entry.timestamp] or [status.st_mtime]
    listed = PastSession(
        id=path.stem,
        agent="claude",
        title=one_line([prompt, *filter(None, generated + names)][-1], 80),
        prompt=one_line(prompt, MAX_PROMPT),
        cwd=cwd,
        updated_at=max(times),
        live=False,
    )
    last = [entry for entry in entries if entry.type in ("user", "assistant", "continued-in")][-1:]
    return _Summary(listed, min(times), last[0].continuedInSessionId if last else None)


class Past:
    def __init__(self, adapter: Adapter[ClaudeController]) -> None:
        self._adapter, self._store = adapter, adapter.store
        self._summaries: dict[Path, tuple[tuple[int, int], _Summary | None]] = {}

    def _summary(self, path: Path) -> _Summary | None:
        """It blocks. A file is read again only when it has changed."""
        with contextlib.suppress(OSError):
            status = path.stat()
            stamp = (status.st_size, status.st_mtime_ns)
            if path not in self._summaries or self._summaries[path][0] != stamp:
                is_session = _SESSION_FILE.fullmatch(path.name) and path.is_file()
                self._summaries[path] = (stamp, _summarise(path, status) if is_session else None)
            return self._summaries[path][1]
        return None

    def _list(self) -> list[PastSession]:
        live = {listing.sessionId for listing in processes.listings(claude_folder())}
        summaries = filter(None, map(self._summary, (claude_folder() / "projects").glob("*/*.jsonl")))
        oldest_first = sorted(summaries, key=lambda each: each.listed.updated_at)
        # A session that has moved between folders may have left a file in each.
        found = {each.listed.id: each for each in oldest_first}
        latest = (each.listed for each in found.values() if each.continued_in not in found)
        return [each.model_copy(update={"live": True}) if each.id in live else each for each in latest]

    async def sessions(self) -> list[PastSession]:
        return await run_query(self._list)

    async def open(self, session_id: str) -> Session | None:
        def find() -> list[tuple[Path, _Summary]]:
            paths = transcript.locate(claude_folder(), session_id)
            return [(path, summary) for path in paths if (summary := self._summary(path))]

        def known() -> Session | None:
            return self._store.find(session_id) or moved_to(session_id, self._store.loaded())

        found = [] if known() else await run_query(find)
        with self._store.transaction():
            if (session := known()) is None and found:
                path, summary = found[0]
                session = self._store.create(session_id, self._adapter.name, summary.listed.cwd)
                session.view.started_at = session.view.updated_at = summary.started_at
                session.view.capabilities = command_line.capabilities(self._store)
                session.private.opened_at = self._store.clock()
                self._adapter.controller(session).recorder.state.transcript = str(path)
        if session is None or session.agent != self._adapter.name:
            return None
        await self._read_rest(session)
        return session

    async def read_missed_turns(self) -> None:
        """Those that were taken while Pulse was off, in sessions that have ended."""
        for session in self._store.listed():
            if session.agent == self._adapter.name and self._store.has(session):
                await self._read_rest(session)

    async def _read_rest(self, session: Session) -> None:
        controller = self._adapter.controller(session)
        async with controller.lock:
            if controller.recorder.state.transcript and not session.lifecycle.live:
                await controller.recorder.reader.read_to_end()
