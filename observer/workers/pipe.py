"""The observer's end of a pipe worker.

How far the output has been read and how much input has been written are part of the session. So both move in the
same transaction as the events that they cause, and each line takes effect exactly once.
"""

import asyncio
import contextlib
import io
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import IO

from observer.journal.store import Store
from observer.model.session import Session
from observer.system.tasks import Tasks, wait_for_event
from observer.workers import folder
from observer.workers.manager import Workers

MAX_LINE = 32_000_000
READ_BYTES = 2_000_000
MAX_UNSENT = 64_000_000
# Streamed tokens gather for this long, and become one event.
GATHER_SECONDS = 0.03
# What an agent says this soon after an answer is read at once, since it is often the next request about that call.
FOLLOW_UP_SECONDS = 0.05


@dataclass(frozen=True)
class Line:
    data: bytes
    """Only the start, if the line is longer than `MAX_LINE`."""
    size: int
    end: int = 0
    """The offset after it."""


def read_lines(path: Path, offset: int, drop_read: bool, unwritten: tuple[int, bytes]) -> list[Line]:
    """The next whole lines of a worker's output. With `drop_read`, the files before `offset` are deleted.

    `unwritten` is output that came over the socket, with its offset.
    """
    segments = sorted(int(file.suffix[1:]) for file in path.glob("out.*"))
    for start, following in pairwise(segments):
        if drop_read and following <= offset:
            (path / f"out.{start}").unlink()
    if not segments or segments[0] > offset:
        return []
    start = max(start for start in segments if start <= offset)
    with open(path / f"out.{start}", "rb") as file:
        file.seek(offset - start)
        if not unwritten[1] or start + os.fstat(file.fileno()).st_size >= unwritten[0] + len(unwritten[1]):
            return _split(file, offset)
        saved = file.read(max(unwritten[0] - offset, 0))
    return _split(io.BytesIO(saved + unwritten[1][max(offset - unwritten[0], 0) :]), offset)


def _split(file: IO[bytes], offset: int) -> list[Line]:
    lines, end = [], offset
    while end - offset < READ_BYTES:
        first = piece = file.readline(MAX_LINE)
        size = len(first)
        while not piece.endswith(b"\n") and size >= MAX_LINE and (piece := file.readline(MAX_LINE)):
            size += len(piece)
        if not piece.endswith(b"\n"):
            break
        end += size
        lines.append(Line(first, size, end))
    return lines


class Pipe:
    """Follows whichever worker the session has."""

    def __init__(
        self, store: Store, workers: Workers, tasks: Tasks, session: Session, on_output: Callable[[], None]
    ) -> None:
        self._store = store
        self._workers = workers
        self._tasks = tasks
        self._session = session
        self._on_output = on_output
        self._listener: tuple[str, asyncio.Task[None]] | None = None
        self._writer: asyncio.StreamWriter | None = None
        self._unsent = b""
        self._unwritten = (0, b"")
        self._told, self._told_at = asyncio.Event(), 0.0

    def send(self, data: bytes) -> None:
        """The agent gets it after the commit. Empty data closes its input."""
        worker = self._session.private.worker
        if worker is None or self._session.lifecycle.worker == "closing":
            return
        path = self._workers.folder_of(worker)
        try:
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            (path / f"in.{worker.written + 1}").write_bytes(data)
        except OSError:
            # A denial or a stop must get through on a full disk, although a crash could then lose it.
            self._store.after_commit(lambda: self._tell(b"!" + (data or b"\n")))
        else:
            worker.written += 1
            self._store.after_commit(lambda count=worker.written: self._tell(b"%d\n" % count))  # type: ignore[misc]

    def _tell(self, line: bytes) -> None:
        self._told_at = time.monotonic()
        self._told.set()
        if self._writer and self._writer.transport.get_write_buffer_size() < MAX_UNSENT:
            self._writer.write(line)
        elif len(self._unsent) < MAX_UNSENT:
            self._unsent += line

    async def read(self) -> list[Line]:
        """Empty only when there is no more for now."""
        if (worker := self._session.private.worker) is None:
            return []
        path = self._workers.folder_of(worker)
        if self._listener is None or self._listener[0] != worker.id or self._listener[1].done():
            self.close()
            self._listener = (worker.id, self._tasks.start(self._listen(path)))
        start, data = self._unwritten
        self._unwritten = (max(start, worker.read), data[max(worker.read - start, 0) :]) if data else (0, b"")
        return await asyncio.to_thread(
            read_lines, path, worker.read, not self._store.problem, self._unwritten
        )

    async def _listen(self, path: Path) -> None:
        """The worker sends a byte whenever there is output, and hangs up when it exits."""
        while True:
            with contextlib.suppress(OSError):
                reader, writer = await asyncio.open_unix_connection(sock=folder.connect(path))
                break
            await asyncio.sleep(0.02)
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            worker = self._session.private.worker
            writer.write(self._unsent + b"%d\n" % (worker.written if worker else 0))
            self._writer, self._unsent = writer, b""
            rest = b""
            while received := await reader.read(1 << 20):
                *pieces, rest = (rest + received.replace(b".", b"")).split(b"\n")
                for offset, text in map(bytes.split, pieces):
                    start, data = self._unwritten
                    follows = start + len(data) == int(offset)
                    self._unwritten = (
                        start if follows else int(offset),
                        data * follows + bytes.fromhex(text.decode()),
                    )
                self._on_output()
                if time.monotonic() - self._told_at > FOLLOW_UP_SECONDS:
                    self._told.clear()
                    await wait_for_event(self._told, GATHER_SECONDS)
        self._writer = None
        self._on_output()

    def close(self) -> None:
        if self._listener:
            self._listener[1].cancel()
            self._unsent, self._unwritten = b"", (0, b"")
        self._listener = self._writer = None
