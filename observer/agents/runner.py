"""The life of a headless agent, whichever it is: launch, deliver, answer, close when idle, exit and resume."""

import asyncio
import json
import logging
import signal
from abc import ABC, abstractmethod
from functools import partial
from typing import Generic, Literal, TypeVar

from pydantic import ValidationError

from observer.agents.adapter import Controller, Update, failure_text
from observer.approvals.gate import Answer, ApprovalRequest, cannot_check
from observer.model import lifecycle as life
from observer.model.calls import Call
from observer.model.inbox import InboxMessage, Lease
from observer.system.terminate import WAIT_INTERRUPT_KILL, terminate
from observer.system.text import decode_json
from observer.system.uploads import Uploads
from observer.workers.manager import Exit
from observer.workers.pipe import MAX_LINE, Line, Pipe
from relay.protocol.errors import PulseError

log = logging.getLogger(__name__)

# An agent with no task and no job is closed after this long. The next message resumes it.
IDLE_SECONDS = 600
CLOSE_SECONDS = 10
_NEEDS_RESTART = (
    "The new config needs a restart of the agent, which would end its background work. "
    "Stop that work, or change the config back."
)

E = TypeVar("E")
Images = list[tuple[str, str]]


class Codec(ABC, Generic[E]):
    """One session's conversation in one protocol. `E` is a parsed message from the agent."""

    label: str
    takes_notes = False
    """It has a way of its own to tell the agent `Private.notes`. Otherwise they go in front of the next message."""

    @abstractmethod
    async def launch(self) -> tuple[list[str], list[object]]:
        """The command that starts or resumes the agent, and the first messages for it."""

    def launched(self) -> None:
        """Called in the transaction that plans the worker."""

    async def environment(self) -> dict[str, str] | None:
        """What the agent is started with, if not simply the session's environment."""
        return None

    def is_outdated(self) -> bool:
        """The agent must be restarted to take the session's config."""
        return False

    def apply_config(self) -> None:
        """Tells a running agent of the changes that it can take without a restart."""

    def sent(self, message: InboxMessage) -> None:
        """Called in the transaction that sends it."""

    @abstractmethod
    def accepts_mid_turn(self, message: InboxMessage) -> bool: ...

    @abstractmethod
    def encode_message(self, message: InboxMessage, images: Images, model: str | None) -> tuple[str, object]:
        """The key that the agent will confirm it by, and the message. Called in a thread."""

    @abstractmethod
    def encode_answer(self, request_id: str, style: str, answer: Answer) -> object | None: ...

    @abstractmethod
    def encode_interrupt(self) -> object: ...

    @abstractmethod
    def encode_refusal(self, head: str, message: str) -> object | None:
        """The denial for a line that could not be handled, if its first characters show it to be a request."""

    @abstractmethod
    def decode(self, message: object) -> E | None:
        """None for what Pulse has no use for. Raises `ValidationError`. Called in a thread."""

    @abstractmethod
    def merge(self, first: E, second: E) -> E | None:
        """Joins two pieces of streamed text."""

    @abstractmethod
    async def prepare(self, event: E) -> Update:
        """Does the reading that the event needs."""

    def exited(self, ended: Exit) -> str:
        """Called before the exit is recorded. Returns it in words."""
        return ended.describe(self.label)


def _encode(message: object) -> bytes:
    return json.dumps(message).encode() + b"\n"


class HeadlessRunner(Generic[E]):
    def __init__(self, controller: Controller, codec: Codec[E]) -> None:
        self._controller = controller
        self._codec = codec
        self._store, self._gate, self._session = controller.store, controller.gate, controller.session
        self._pipe = Pipe(self._store, controller.workers, controller.tasks, self._session, controller.wake)

    async def poll(self) -> None:
        await self._answer_waiting()
        if self._session.private.worker:
            environment = None if self._session.private.worker.process else await self._codec.environment()
            ended = self._session.private.worker and await self._controller.workers.check(
                self._session, environment
            )
            while lines := await self._pipe.read():
                await self._take(lines)
            if ended and self._session.private.worker:
                self._exited(ended)

    # From the agent

    def _decode(self, lines: list[Line]) -> list[tuple[Line, E | Exception]]:
        decoded: list[tuple[Line, E | Exception]] = []
        for line in lines:
            try:
                if line.size > MAX_LINE:
                    raise PulseError(
                        "too_large", f"it has {line.size:,} bytes, and the limit is {MAX_LINE:,}"
                    )
                event = self._codec.decode(decode_json(line.data))
            except Exception as error:
                decoded.append((line, error))
                continue
            last = decoded[-1][1] if decoded else None
            if (
                event
                and last
                and not isinstance(last, Exception)
                and (merged := self._codec.merge(last, event))
            ):
                decoded[-1] = (line, merged)
            elif event:
                decoded.append((line, event))
        return decoded

    async def _take(self, lines: list[Line]) -> None:
        """Each message has a transaction of its own, so one that fails costs only itself."""
        source = self._source()
        for line, event in await asyncio.to_thread(self._decode, lines):
            try:
                if isinstance(event, Exception):
                    raise event
                self._commit(source, line, await self._codec.prepare(event))
            except Exception as error:
                self._commit(source, line, partial(self._skip, line, error))
            await asyncio.sleep(0)
        self._commit(source, lines[-1], lambda: None)

    def _source(self) -> str:
        """Names the agent's process, so that one's requests and output are never taken for the next one's."""
        worker = self._session.private.worker
        return worker.id if worker else self._session.id

    def _commit(self, source: str, line: Line, change: Update) -> None:
        if source == self._source() and self._session.lifecycle.live:
            with self._store.best_effort():
                if worker := self._session.private.worker:
                    worker.read = line.end
                change()

    def _skip(self, line: Line, error: Exception) -> None:
        if isinstance(error, ValidationError | json.JSONDecodeError | RecursionError):
            cause = "it is nested too deeply" if isinstance(error, RecursionError) else "its form is unknown"
            log.warning("skipped a message from %s: %s", self._codec.label, cause)
        else:
            cause = failure_text(error)
            log.error(
                "skipped a message: %s", cause, exc_info=None if isinstance(error, PulseError) else error
            )
        refusal = self._codec.encode_refusal(line.data[:1000].decode(errors="replace"), cannot_check(cause))
        if refusal:
            self.send(refusal)
        if refusal or not isinstance(error, ValueError):
            what = "Denied a request" if refusal else "Skipped a message"
            self._session.notice(f"{what} from the agent: {cause}.", "error")

    def card_key(self, request_id: str) -> str:
        return f"{self._source()}:{request_id}"

    def request(self, request_id: str, style: str, call: Call, stage: Literal["gate", "prompt"]) -> None:
        """The agent waits for an answer about a call. `style` is passed back to `Codec.encode_answer`."""
        at_desk = self._session.lifecycle.origin == "observed" and stage == "prompt"
        request = ApprovalRequest(self.card_key(request_id), call, stage, "open" if at_desk else "none")
        self._session.private.requests[request_id] = style
        self._answer(request_id, self._gate.request(self._session, request))

    def _answer(self, request_id: str, answer: Answer | None) -> None:
        if answer:
            if encoded := self._codec.encode_answer(
                request_id, self._session.private.requests.pop(request_id), answer
            ):
                self.send(encoded)
            if answer.halt:
                self.interrupt(answer.message)

    async def _answer_waiting(self) -> None:
        if self._session.private.requests:
            await self._controller.checkpoints.before_approved(self._session)
            await self._gate.recheck(self._session, map(self.card_key, self._session.private.requests))
            with self._store.best_effort():
                for request_id in list(self._session.private.requests):
                    self._answer(request_id, self._gate.collect(self._session, self.card_key(request_id)))

    def cancel_request(self, request_id: str, why: str) -> None:
        self._session.private.requests.pop(request_id, None)
        approval = self._store.card_by_key(self._session, self.card_key(request_id))
        if approval and approval.closed_at is None:
            self._session.withdraw(approval, why)

    def _exited(self, ended: Exit) -> None:
        session = self._session
        with self._store.best_effort():
            why = self._codec.exited(ended)
            session.inbox.fail(session.inbox.leased(), why)
            if ended.status is None:
                self._controller.signal_agent(signal.SIGTERM)
            if session.lifecycle.worker != "closing" and not session.lifecycle.is_stopped:
                session.apply(life.Failed(why))
            carries_on = session.has_mail_due or any(message.from_user for message in session.inbox.messages)
            session.apply(life.Closed(carries_on=carries_on))
            if carries_on:
                session.apply(life.Opened("headless"))
        self._pipe.close()

    # To the agent

    def send(self, message: object) -> None:
        self._write(_encode(message))

    def _write(self, data: bytes) -> None:
        self._pipe.send(data)

    def interrupt(self, reason: str = "") -> None:
        if not reason or self._session.lifecycle.interrupt is None:
            self.send(self._codec.encode_interrupt())
            self._session.apply(life.InterruptSent(reason))

    def close(self) -> None:
        """Lets the agent finish and exit."""
        self._pipe.send(b"")
        self._session.apply(life.WorkerChanged("closing"))

    def release(self, closed: life.Closed) -> None:
        """Ends the agent at once."""
        self._controller.signal_agent(signal.SIGTERM)
        self._session.inbox.fail(self._session.inbox.leased(), f"It was not read, because {closed.reason}.")
        self._session.apply(closed)
        self._store.after_commit(self._pipe.close)

    async def halt(self) -> None:
        session = self._session
        with self._store.best_effort():
            self.interrupt()
            self.close()
        worker = self._source()
        while session.private.worker and not session.lifecycle.worker_agent and worker == self._source():
            await asyncio.sleep(0.05)
            await self._controller.refresh()
        search = self._controller.worker_agent()
        await terminate(search, WAIT_INTERRUPT_KILL, lambda: worker != self._source())

    def _is_connected(self) -> bool:
        return self._session.private.worker is not None

    def _idle_since(self) -> float:
        return self._session.updated_at

    async def deliver(self) -> None:
        session, lifecycle = self._session, self._session.lifecycle
        if self._is_connected() and lifecycle.worker != "closing":
            self._codec.apply_config()
        if lifecycle.worker == "closing":
            if session.clock() - lifecycle.closing_at > CLOSE_SECONDS:
                with self._store.best_effort():
                    self._controller.signal_agent(signal.SIGKILL)
        elif lifecycle.live and session.has_mail_due:
            message, outdated = session.inbox.waiting()[0], self._is_connected() and self._codec.is_outdated()
            if lifecycle.is_busy and (
                outdated or lifecycle.interrupt is not None or not self._codec.accepts_mid_turn(message)
            ):
                return
            if outdated and session.view.jobs:
                with self._store.best_effort():
                    session.private.obstacle = _NEEDS_RESTART
            elif outdated:
                with self._store.transaction():
                    self.close()
            else:
                await self._send_message(message)
        elif lifecycle.live and not lifecycle.is_busy:
            with self._store.best_effort():
                if not self._is_connected() and not any(
                    message.from_user for message in session.inbox.messages
                ):
                    session.apply(life.Closed())
                elif not session.private.jobs and session.clock() - self._idle_since() > IDLE_SECONDS:
                    self.close()

    async def prepare_start(self) -> Update:
        """Returns what starts the agent without a message."""
        return partial(self._plan, *await self._codec.launch())

    def _plan(self, argv: list[str], greetings: list[object]) -> None:
        session = self._session
        self._controller.workers.plan(session, "observer.workers.pipe_worker", session.view.cwd, *argv)
        self._codec.launched()
        for greeting in greetings:
            self.send(greeting)

    async def _send_message(self, message: InboxMessage) -> None:
        session, uploads, source = self._session, Uploads(self._controller.paths.state), self._source()
        model = session.view.config.model if session.lifecycle.origin == "headless" else None

        notes = session.private.notes * (not self._codec.takes_notes and not message.text.startswith("/"))

        def encode() -> tuple[str, bytes]:
            told = message.model_copy(update={"text": "\n\n".join([*notes, message.text])})
            images = [uploads.find(upload, "image") for upload in message.images]
            key, encoded = self._codec.encode_message(
                told, [(str(path), kind) for path, kind in images], model
            )
            return key, _encode(encoded)

        if "gate" in session.view.capabilities.locked and not session.lifecycle.is_busy:
            await self._controller.checkpoints.before_turn(session)
        try:
            key, data = await asyncio.to_thread(encode)
            launch = None if self._is_connected() else await self._codec.launch()
        except (PulseError, OSError) as error:
            with self._store.best_effort():
                session.inbox.fail([message], str(error))
                if not self._is_connected():
                    session.apply(life.Failed(str(error)))
                    session.apply(life.Closed())
            return
        unchanged = (
            source == self._source() and session.lifecycle.live and session.lifecycle.worker != "closing"
        )
        if unchanged and session.has_mail_due and message in session.inbox.waiting():
            with self._store.transaction():
                if launch:
                    self._plan(*launch)
                self._write(data)
                session.inbox.lease([message], Lease(key=key, until=self._lease_deadline(), retry=False))
                session.mark_seen(key)
                self._codec.sent(message)
                session.private.notes = session.private.notes[len(notes) :]
                session.private.obstacle = ""
                if not message.from_user:
                    session.apply(life.WokenByAgent())
                session.apply(life.TurnStarted())
        self._controller.wake()

    def _lease_deadline(self) -> float | None:
        """A worker keeps a message for as long as its agent lives."""
        return None
