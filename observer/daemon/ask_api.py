"""The routes through which an agent asks another. The bridge repeats a request until it has its reply."""

import asyncio
import contextlib
import uuid
from typing import Literal

from pydantic import Field

from observer.approvals import questions
from observer.approvals.gate import Gate
from observer.commands.asks import Asks, result_of
from observer.daemon.api import Request, Route, own_session
from observer.journal import watch
from observer.journal.store import Store
from observer.model.asks import ASK_TOOL, AskRequest, Outcome
from observer.model.calls import Action
from observer.model.inbox import as_note, name_of
from observer.model.session import Session
from observer.system.tasks import Tasks
from observer.system.text import content_hash
from relay.protocol.base import Model
from relay.protocol.errors import PulseError

POLL_SECONDS = 5
_NOBODY = (
    "Starting another agent needs the user's approval, and no phone is paired with Pulse. "
    "They can pair one, or allow it in Pulse's rules.toml"
)


class AskAgent(AskRequest):
    key: str = Field(max_length=64)
    """The same on each poll."""


class AskReport(Model):
    id: str
    """Of the ask, which is also that of the asked session."""
    state: Literal["starting", "running"] | Outcome
    note: str
    """For the agent to read. Once the ask has ended, it is the result."""
    lease: str | None = None
    """Acknowledges the result's copy in the inbox."""


class AskApi:
    def __init__(self, store: Store, gate: Gate, asks: Asks, tasks: Tasks) -> None:
        self._store, self._gate, self._asks, self._tasks = store, gate, asks, tasks
        self._starting: dict[str, asyncio.Task[PulseError | None]] = {}
        self.routes = [
            Route("POST", "/api/bridge/asks", self._ask, agents_may_call=True, is_public=False),
            Route("GET", "/api/bridge/asks/{id}", self._status, agents_may_call=True, is_public=False),
            Route(
                "POST", "/api/bridge/asks/{id}/cancel", self._cancel, agents_may_call=True, is_public=False
            ),
        ]

    async def _ask(self, request: Request) -> AskReport:
        """Has the calling agent ask another. It answers within five seconds, and is repeated with the same key."""
        given, asker = request.read(AskAgent), await own_session(self._store, request.pid)
        wanted = AskRequest(**given.model_dump(exclude={"key"}))
        # It covers the whole request, so that a key cannot take an approval to another prompt.
        name = str(uuid.uuid5(uuid.NAMESPACE_OID, content_hash(asker.id, given.model_dump())))
        if not (name in self._starting or self._store.find(name)):
            self._starting[name] = self._tasks.start(self._try_start(asker, wanted, name, request.pid))
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(POLL_SECONDS):
                if starting := self._starting.get(name):
                    refusal = await asyncio.shield(starting)
                    self._starting.pop(name, None)
                    if refusal:
                        raise refusal
                if wanted.wait:
                    await self._await_result(self._store.get(name))
        if asked := self._store.find(name):
            return _report(asked)
        found = self._store.card_by_key(asker, f"agent:{name}")
        card = found.card.id if found and found.closed_at is None else None
        note = f"Answer on your phone, or run `pulse approve {card}`" if card else f"Starting {wanted.agent}"
        return AskReport(id=name, state="starting", note=note)

    async def _try_start(self, asker: Session, wanted: AskRequest, name: str, pid: int) -> PulseError | None:
        """It outlasts one poll, since a card or `gh` may take longer."""
        key = f"agent:{name}"
        try:
            if self._store.card_by_key(asker, key) is None:
                await self._asks.check(asker, wanted)
            await self._get_approval(asker, wanted, key, pid)
            await self._asks.start(asker, wanted, name)
        except PulseError as refusal:
            return refusal
        return None

    async def _get_approval(self, asker: Session, wanted: AskRequest, key: str, caller: int) -> None:
        """Raises unless the gate says yes."""
        action, lifecycle = Action(id=key, tool=ASK_TOOL, input=wanted.model_dump()), asker.lifecycle
        is_scripted = lifecycle.origin == "observed" and not any(
            each.attended or each.has_host for each in lifecycle.processes
        )
        asking = await questions.prepare_action(self._gate, action, asker.view.cwd, caller)
        answer = await asking.answer(self._store, asker, is_scripted)
        if answer.action != "allow":
            raise PulseError("forbidden", answer.message or _NOBODY)

    async def _status(self, request: Request) -> AskReport:
        """Says how one of the calling agent's asks is going."""
        return _report(self._asks.find(await own_session(self._store, request.pid), request.id))

    async def _cancel(self, request: Request) -> AskReport:
        """Stops an agent that the calling agent has asked."""
        asker = await own_session(self._store, request.pid)
        asked = self._asks.find(asker, request.id)
        with self._store.best_effort():
            if ask := asked.private.ask:
                # This reply carries the result, so the asker need not be woken for it.
                ask.waits = True
            self._asks.cancel(asked, name_of(asker.view))
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._await_result(asked), POLL_SECONDS)
        return _report(asked)

    async def _await_result(self, asked: Session) -> None:
        await watch.until(self._store, asked, lambda: not asked.has_open_ask)


def _report(asked: Session) -> AskReport:
    view, ask = asked.view, asked.private.ask
    if ask and ask.outcome:
        result = result_of(asked)
        return AskReport(id=asked.id, state=ask.outcome, note=as_note([result]), lease=result.id)
    doing = {"waiting": "waits for the user", "stopping": "is stopping"}.get(view.state, "is at work")
    note = f"Your ask {asked.id} is running: {view.agent} {doing}. Its result will arrive in your inbox."
    return AskReport(id=asked.id, state="running", note=note)
