"""What an agent may do through the MCP bridge. The caller's process tells which session it is."""

import asyncio
import secrets

from pydantic import BaseModel, Field

from observer.agents.registry import Agents
from observer.approvals import questions
from observer.approvals.gate import Gate
from observer.commands import short_ids
from observer.daemon.api import Request, Route, is_agents_process, own_session
from observer.journal.store import Store
from observer.model.inbox import InboxMessage, Lease, as_note, name_of
from observer.model.session import INLINE, Session
from relay.protocol.cards import Option, Question
from relay.protocol.commands import MAX_MESSAGE
from relay.protocol.errors import PulseError

LEASE_SECONDS = 30
POLL_SECONDS = 10


class Received(BaseModel):
    id: str
    sender: str
    from_user: bool
    text: str


class LeasedMail(BaseModel):
    lease: str
    messages: list[Received]
    note: str
    """The messages in one text, as an agent is given them."""


class Acknowledgement(BaseModel):
    lease: str


class Delivered(BaseModel):
    delivered: list[str]


class _Notification(BaseModel):
    text: str = Field(min_length=1, max_length=INLINE)


class _Question(_Notification):
    key: str = Field(max_length=64)
    """The same on each poll."""
    options: list[str] = Field(default=[], max_length=8)


class _Mail(BaseModel):
    to: str
    text: str = Field(min_length=1, max_length=MAX_MESSAGE)


class BridgeApi:
    def __init__(self, store: Store, gate: Gate, agents: Agents) -> None:
        self._store = store
        self._gate = gate
        self._agents = agents
        self.routes = [
            Route("GET", "/api/inbox/{id}", self._read_inbox, agents_may_call=True),
            Route(
                "POST", "/api/inbox/{id}/ack", self._acknowledge, agents_may_call=True, takes=Acknowledgement
            ),
            Route("POST", "/api/bridge/notify", self._notify, agents_may_call=True, is_public=False),
            Route("POST", "/api/bridge/ask", self._ask, agents_may_call=True, is_public=False),
            Route("POST", "/api/bridge/mail", self._mail, agents_may_call=True, is_public=False),
        ]

    async def _inbox_owner(self, request: Request) -> Session:
        """An agent reads only its own, as `self`."""
        if request.id != "self" and not await is_agents_process(self._store, self._agents, request.pid):
            return short_ids.session(self._store, request.id)
        session = await own_session(self._store, request.pid)
        if request.id != "self" and not session.id.startswith(request.id):
            raise PulseError("forbidden", "An agent can read only its own inbox")
        return session

    async def _read_inbox(self, request: Request) -> LeasedMail:
        """Takes a session's messages. They come back after 30 seconds unless acknowledged."""
        session, key = await self._inbox_owner(request), secrets.token_hex(12)
        with self._store.transaction():
            messages = [message for message in session.inbox.waiting() if not message.images]
            session.inbox.lease(messages, Lease(key=key, until=session.clock() + LEASE_SECONDS))
        listed = [Received(**message.model_dump(include=set(Received.model_fields))) for message in messages]
        return LeasedMail(lease=key, messages=listed, note=as_note(messages))

    async def _acknowledge(self, request: Request) -> Delivered:
        """Marks the messages of a lease as delivered."""
        given, session = request.read(Acknowledgement), await self._inbox_owner(request)
        with self._store.best_effort():
            return Delivered(delivered=[message.id for message in session.inbox.acknowledge(given.lease)])

    async def _notify(self, request: Request) -> object:
        given, session = request.read(_Notification), await own_session(self._store, request.pid)
        with self._store.best_effort():
            session.notice(given.text, "agent")
        return {"devices": int(self._gate.is_paired())}

    async def _ask(self, request: Request) -> object:
        given, session = request.read(_Question), await own_session(self._store, request.pid)
        question = Question(text=given.text, options=[Option(label=label[:500]) for label in given.options])
        key = f"ask:{session.id}:{given.key}"
        asking = await questions.prepare(self._gate, question, key, session.view.cwd, request.pid)
        try:
            async with asyncio.timeout(POLL_SECONDS):
                answer = await asking.answer(self._store, session)
        except TimeoutError:
            return {"answer": None}
        if (approval := answer.approval) is None:
            raise PulseError(
                "conflict", answer.message or "No phone is paired with Pulse. Ask in the conversation instead"
            )
        if answer.action == "allow" and approval.verdict:
            return {"answer": f"The user answered through Pulse: {approval.verdict.answers[0]}"}
        return {"answer": f"The user gave no answer ({approval.card.status}). {approval.card.note}".strip()}

    async def _mail(self, request: Request) -> object:
        given, sender = request.read(_Mail), await own_session(self._store, request.pid)
        recipient = short_ids.session(self._store, given.to)
        if recipient is sender:
            raise PulseError("invalid", "That is this session's own id")
        takes_mail = recipient.view.capabilities.message and recipient.agent != self._agents.program.name
        if not (recipient.lifecycle.live and takes_mail):
            raise PulseError("conflict", "That session is not running an agent that can take mail")
        name = name_of(sender.view)
        with self._store.transaction():
            recipient.inbox.post(
                InboxMessage(id=secrets.token_hex(12), sender=name, from_user=False, text=given.text)
            )
        return {"wakes": recipient.has_mail_due}
