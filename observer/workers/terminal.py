"""A session's terminal, in a worker or in a pane of tmux: its screen, its keys, and typing a message in."""

import asyncio
import contextlib
import json
from typing import Any

from pydantic import BaseModel, Field

from observer.journal.store import Store
from observer.model import lifecycle as life
from observer.model.inbox import InboxMessage, Lease
from observer.model.session import Session
from observer.system.tasks import Tasks
from observer.workers import folder, tmux
from observer.workers.manager import Workers
from relay.protocol.errors import PulseError
from relay.protocol.state import Screen

ANSWER_SECONDS = 5
# A program takes an Enter that comes sooner as part of the paste.
PASTE_SECONDS = 0.3
TYPING_LEASE_SECONDS = 20
_NOT_CLEAR = (
    "The terminal holds a draft, a dialog or a subagent's view, and Pulse never types there. "
    "Clear it in the terminal."
)


class TerminalRequest(BaseModel):
    """`POST /api/terminal`."""

    argv: list[str] = Field(min_length=1)
    cwd: str
    environment: dict[str, str]
    rows: int = Field(default=40, ge=2, le=300)
    columns: int = Field(default=100, ge=10, le=1000)
    wait: bool = False
    """Start the program only once a terminal has attached."""
    demo_title: str | None = None


class OpenedTerminal(BaseModel):
    session: str
    folder: str
    """The terminal worker's, which holds its socket."""


class ScreenSnapshot(BaseModel):
    screen: Screen
    keystrokes: int = 0
    """tmux does not count them, so in a pane only the screen tells of typing at the desk."""
    draft: bool = False
    """The last keys did not end a line."""
    paste: bool = True
    """The program understands bracketed paste."""


class PromptBox:
    """Where a program takes a message. Of an unknown program, Pulse knows only the keys that it was sent."""

    def is_clear(self, snapshot: ScreenSnapshot) -> bool:
        return not snapshot.draft

    def keys_for(self, snapshot: ScreenSnapshot, text: str) -> str:
        return as_paste(text) if snapshot.paste else text

    def holds(self, snapshot: ScreenSnapshot, text: str) -> bool:
        """Whether Enter would now submit that text, and do nothing else."""
        return True

    async def await_refusal(self, text: str) -> None:
        """After Enter. Gives the program time to turn that text down, before it counts as delivered."""


def as_paste(text: str) -> str:
    return f"\x1b[200~{text}\x1b[201~"


def plan(workers: Workers, session: Session, request: TerminalRequest, argv: list[str]) -> None:
    session.apply(life.Opened("terminal"))
    workers.remember_environment(session, request.environment)
    size = (str(request.rows), str(request.columns), str(int(request.wait)))
    workers.plan(session, "observer.workers.terminal_worker", request.cwd, *size, *argv)


class Terminal:
    def __init__(self, store: Store, workers: Workers, tasks: Tasks, session: Session) -> None:
        self._store = store
        self._workers = workers
        self._tasks = tasks
        self._session = session
        self._typing: asyncio.Task[None] | None = None

    async def _ask(self, **request: object) -> Any:
        if (worker := self._session.private.worker) and self._session.lifecycle.origin == "terminal":
            with contextlib.suppress(OSError, ValueError):
                async with asyncio.timeout(ANSWER_SECONDS):
                    connection = folder.connect(self._workers.folder_of(worker))
                    reader, writer = await asyncio.open_unix_connection(sock=connection, limit=1 << 26)
                    with contextlib.closing(writer):
                        writer.write(json.dumps(request).encode() + b"\n")
                        return json.loads(await reader.readline())
        raise PulseError("conflict", "This session has no terminal that Pulse can show, or it has closed")

    async def snapshot(self) -> ScreenSnapshot:
        if place := self._session.lifecycle.in_pane:
            return ScreenSnapshot(screen=await asyncio.to_thread(tmux.capture, *place))
        return ScreenSnapshot.model_validate(await self._ask(op="screen"))

    async def press(self, data: str, unless_typed_since: ScreenSnapshot | None = None) -> bool:
        if place := self._session.lifecycle.in_pane:
            await asyncio.to_thread(tmux.press, *place, data)
            return True
        count = unless_typed_since.keystrokes if unless_typed_since else None
        return bool((await self._ask(op="keys", data=data, keystrokes=count))["typed"])

    def press_after_commit(self, data: str) -> None:
        self._store.after_commit(lambda: self._tasks.start(self.press(data)))

    def type_next(self, box: PromptBox) -> None:
        """Types the user's next message, once the box is clear."""
        message = next((message for message in self._session.inbox.messages if message.from_user), None)
        if message and message.lease is None and (self._typing is None or self._typing.done()):
            self._typing = self._tasks.start(self._type_if_clear(message, box))

    async def _type_if_clear(self, message: InboxMessage, box: PromptBox) -> None:
        session = self._session
        try:
            before = await self.snapshot()
            obstacle = "" if box.is_clear(before) else _NOT_CLEAR
        except PulseError as error:
            obstacle = f"{error.message}."
        with self._store.best_effort():
            session.private.obstacle = obstacle
        if obstacle or message not in session.inbox.waiting() or session.lifecycle.is_stopped:
            await asyncio.sleep(PASTE_SECONDS)
            return
        # If the observer dies from here on, nobody can tell whether it was typed, so it is not tried again.
        with self._store.transaction():
            lease = Lease(key=message.id, until=session.clock() + TYPING_LEASE_SECONDS, retry=False)
            session.inbox.lease([message], lease)
        try:
            await self._type(message, box, before)
        except PulseError as error:
            with self._store.best_effort():
                session.private.typed = None
                session.inbox.fail([message], f"{error.message}.")

    async def _type(self, message: InboxMessage, box: PromptBox, before: ScreenSnapshot) -> None:
        session, text = self._session, typeable(message.text)
        if not await self.press(box.keys_for(before, text), before):
            with self._store.best_effort():
                session.inbox.lease([message], None)
            return
        before.keystrokes += 1
        if await self.comes_to_hold(box, text) and not session.lifecycle.is_stopped:
            # The program may report its prompt before the terminal has confirmed the key.
            with self._store.best_effort():
                session.private.typed = (message.id, text)
            if await self.press("\r", before):
                await box.await_refusal(text)
                with self._store.best_effort():
                    session.inbox.acknowledge(message.id)
                return
        raise PulseError("conflict", "The terminal changed meanwhile, so it was left there unsent")

    async def comes_to_hold(self, box: PromptBox, text: str) -> bool:
        for _ in range(10):
            await asyncio.sleep(PASTE_SECONDS)
            if box.holds(await self.snapshot(), text):
                return True
        return False


def typeable(text: str) -> str:
    """No control character of the message may act as a key."""
    return "".join(
        c for c in text.expandtabs(4) if c == "\n" or not (c < " " or "\x7f" <= c <= "\x9f")
    ).strip()
