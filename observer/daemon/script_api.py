"""The routes for the user's scripts. An agent that notifies or asks through them speaks as itself."""

import secrets
from typing import Annotated

from pydantic import Field, StringConstraints

from observer.agents.registry import Agents
from observer.approvals import questions
from observer.approvals.gate import Gate
from observer.commands import short_ids
from observer.daemon.api import Request, Route, is_agents_process, own_session
from observer.devices.notifier import Notifier
from observer.journal.store import Store
from observer.model import lifecycle as life
from observer.model.session import INLINE, MAX_LAST_WORDS, Session
from observer.system.tasks import run_query
from observer.system.text import one_line
from relay.protocol.base import Model
from relay.protocol.cards import Option, Question
from relay.protocol.errors import PulseError

_Label = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=500)]


class Notify(Model):
    text: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=INLINE)]
    cwd: str = Field(default="/", pattern="^/", max_length=4096)
    """Each folder's scripts have a session of their own."""
    key: str = Field(default_factory=lambda: secrets.token_hex(12), max_length=64)
    """A request that is repeated with its key, as after the observer's restart, acts once."""


class Notified(Model):
    session: str
    recipients: int
    """How many devices have notifications on, counting the nudge address as one."""


class Ask(Notify):
    options: list[_Label] = Field(default=[], max_length=8)
    """With any, the answer is one of them."""


class Answered(Model):
    answer: str | None
    """Null if the user declined, or the card was withdrawn."""
    note: str
    """What the user wrote along with the answer, or why there is none."""


class LastReply(Model):
    reply: str


class ScriptApi:
    def __init__(self, store: Store, gate: Gate, agents: Agents, notifier: Notifier) -> None:
        self._store, self._gate, self._agents, self._notifier = store, gate, agents, notifier
        self.routes = [
            Route("POST", "/api/notify", self._notify, agents_may_call=True, takes=Notify),
            Route("POST", "/api/ask", self._ask, agents_may_call=True, takes=Ask),
            Route("GET", "/api/sessions/{id}/reply", self._reply, agents_may_call=True),
        ]

    async def _reply(self, request: Request) -> LastReply:
        """The agent's last words in a session's latest task, whole."""
        session = short_ids.session(self._store, request.id)
        return LastReply(reply=await run_query(self._store.history.last_reply, session.id))

    async def _agents_session(self, request: Request) -> Session | None:
        is_agent = await is_agents_process(self._store, self._agents, request.pid)
        return await own_session(self._store, request.pid) if is_agent else None

    async def _notify(self, request: Request) -> Notified:
        """Sends a notification."""
        given, session = request.read(Notify), await self._agents_session(request)
        with self._store.best_effort():
            is_script, session = session is None, session or self._agents.scripts.session_in(given.cwd)
            if session.mark_seen(f"notify:{given.key}"):
                session.notice(given.text, "script" if is_script else "agent")
                if is_script:
                    session.view.last_words = one_line(given.text, MAX_LAST_WORDS)
                    self._notifier.tell(session, given.text)
        return Notified(session=session.id, recipients=self._notifier.count_recipients())

    async def _ask(self, request: Request) -> Answered:
        """Shows a question, and answers once the user has. The card goes when the calling process exits."""
        given, session = request.read(Ask), await self._agents_session(request)
        if not self._gate.is_paired():
            raise PulseError("conflict", "No device is paired, so nobody could answer. Run `pulse pair`")
        options = [Option(label=label) for label in dict.fromkeys(given.options)]
        question = Question(text=given.text, options=options, accepts="option" if options else "any")
        asking = await questions.prepare(self._gate, question, f"script:{given.key}", given.cwd, request.pid)
        if session is None:
            with self._store.best_effort():
                session = self._agents.scripts.session_in(given.cwd)
                session.view.last_words = one_line(given.text, MAX_LAST_WORDS)
                session.apply(life.Opened("observed"))
        answer = await asking.answer(self._store, session)
        if (approval := answer.approval) is None:
            raise PulseError("conflict", answer.message)
        card = approval.card
        if answer.action == "allow" and approval.verdict:
            # A card with no note of the user's has the answer there.
            chosen = approval.verdict.answers[0]
            return Answered(answer=chosen, note="" if chosen.startswith(card.note) else card.note)
        return Answered(answer=None, note=f"{card.status} by {card.by}" + f": {card.note}" * bool(card.note))
