"""Runs each command once, and not after it expires."""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, TypeVar

from pydantic import ValidationError

from observer.agents.adapter import failure_text
from observer.devices.keyring import Keyring
from observer.devices.passkeys import Passkeys, Scope
from observer.journal.store import Store
from observer.model.lifecycle import predates
from observer.system.tasks import Tasks
from relay.protocol import crypto, packing
from relay.protocol.base import Model, Problem
from relay.protocol.commands import (
    BaseCommand,
    GetDiff,
    Keys,
    ListFiles,
    ReadFile,
    ReadImage,
    Reply,
    Request,
    Send,
)
from relay.protocol.envelopes import MAX_BODY, RoutedCommand
from relay.protocol.errors import PulseError

log = logging.getLogger(__name__)

# A device estimates the laptop's time from its last reply, so it may be a little ahead.
AHEAD_SECONDS = 60
MAX_RUNNING = 32
_INTERRUPTED = PulseError("failed", "Pulse restarted while it was doing this. Check what came of it")


@dataclass(frozen=True)
class Sender:
    name: str
    device: str | None = None
    """None for a client on this machine."""
    command_id: str | None = None
    sent_at: float = 0
    """When the user acted."""
    passkey: bool = False
    """The command came with a valid assertion."""
    environment: dict[str, str] | None = None
    """A local client's, for an agent that it starts."""
    packed: bool = False
    """It gets a packed reply."""

    def check_not_before(self, stopped_at: float, now: float) -> None:
        if predates(self.sent_at, stopped_at, now):
            raise PulseError("expired", "This was sent before the emergency stop, so it was not carried out")


@dataclass(frozen=True)
class Deferred:
    """A command's change is saved first, and its answer has to wait for something."""

    answer: Callable[[], Coroutine[Any, Any, Model]]
    """The work carries on if the caller hangs up."""
    provisional_result: Model | None = None
    """What a repeat is told if the observer dies before then. Without it, that the outcome is unknown."""


C = TypeVar("C", bound=BaseCommand)
Effect = Callable[[], Model | Deferred]
# A plain function runs inside the command's transaction. A coroutine does its reading first, and returns either
# its answer or the change to run inside the transaction.
Handler = Callable[[C, Sender], Model | Deferred | Awaitable[Model | Effect]]


@dataclass(frozen=True)
class CommandSpec(Generic[C]):
    """The defaults are the safe ones."""

    kind: type[C]
    handler: Handler[C]
    lifetime: float | None
    """Seconds until it expires. A command with a lifetime acts once. One without is safe to repeat."""
    needs_passkey: bool | Callable[[C], bool] = True
    """Whether a device that has a passkey must prove it."""
    agents_may_send: bool = False
    must_be_saved: bool | Callable[[C], bool] = True
    """False for what must also work on a full disk."""


def _holds(test: bool | Callable[[C], bool], command: C) -> bool:
    return test if isinstance(test, bool) else test(command)


def _refusal(error: PulseError) -> Reply:
    return Reply(now=0, error=Problem(code=error.code, message=error.message))


def _parse(plain: bytes) -> Request:
    try:
        return Request.model_validate_json(plain)
    except ValidationError as error:
        raise PulseError.invalid("The command", error) from None


class Dispatcher:
    def __init__(
        self,
        specs: Mapping[type, CommandSpec[Any]],
        store: Store,
        keyring: Keyring,
        passkeys: Passkeys,
        tasks: Tasks,
    ) -> None:
        self.specs = specs
        self._store = store
        self._keyring = keyring
        self._passkeys = passkeys
        self._tasks = tasks
        self._running = 0
        self._answering: dict[str, asyncio.Event] = {}

    async def run(self, command: BaseCommand, sender: Sender, once: str | None = None) -> Model:
        """With `once`, the answer is remembered under that name, in the transaction that saves the change."""
        spec, sender = (
            self.specs[type(command)],
            replace(sender, sent_at=sender.sent_at or self._store.clock()),
        )
        effect: Any = partial(spec.handler, command, sender)
        if inspect.iscoroutinefunction(spec.handler) and isinstance(effect := await effect(), Model):
            return effect
        with self._store.begin(durable=_holds(spec.must_be_saved, command)):
            outcome: Model | Deferred = effect()
            result = outcome.provisional_result if isinstance(outcome, Deferred) else outcome
            self._remember(once, Reply(now=0, result=result) if result else _refusal(_INTERRUPTED))
        if not isinstance(outcome, Deferred):
            return outcome
        try:
            result = await asyncio.shield(self._tasks.start(outcome.answer()))
        except PulseError as error:
            # Its id is spent, so trying it again could not help.
            raise PulseError("failed" if error.code == "busy" else error.code, error.message) from None
        self._remember(once, Reply(now=0, result=result))
        return result

    def _remember(self, name: str | None, reply: Reply) -> None:
        if name:
            with self._store.best_effort():
                self._store.remember_reply(name, reply.model_dump_json())

    async def run_sealed(self, routed: RoutedCommand) -> str:
        """Returns the sealed reply. It raises only if the command is not from a paired device."""
        keyring, envelope = self._keyring, routed.envelope
        device = keyring.device(envelope.device)
        key = keyring.channel_key(device)
        plain = crypto.unseal(key, envelope.body, envelope.bound_to(keyring.machine, "command"))
        keyring.heard_from(device, self._store.clock())
        self._running += 1
        packed = False
        try:
            request = _parse(plain)
            packed = request.packed and request.command.type == "history"
            reply = await self._answer(
                request, routed, Sender(device.name, device.id, envelope.id, packed=packed)
            )
        except PulseError as error:
            reply = _refusal(error)
        finally:
            self._running -= 1
        reply.now = self._store.clock()
        body = reply.model_dump_json().encode()
        if packed:
            body = packing.pack(body)
        if len(body) * 4 // 3 + 100 > MAX_BODY:
            problem = Problem(code="too_large", message="The answer is too large to send")
            body = Reply(now=reply.now, error=problem).model_dump_json().encode()
        return crypto.seal(key, body, envelope.bound_to(keyring.machine, "reply"))

    async def _answer(self, request: Request, routed: RoutedCommand, sender: Sender) -> Reply:
        envelope = routed.envelope
        command, lifetime = request.command, self.specs[type(request.command)].lifetime
        subjects = (None, getattr(command, "session", None), getattr(command, "card", None))
        if command.type != envelope.kind or routed.target not in subjects:
            raise PulseError("invalid", "The command does not match its envelope or its route")
        if lifetime is None:
            if self._running > MAX_RUNNING:
                raise PulseError("busy", "The laptop is busy with other requests")
            return await self._attempt(request, sender, None)
        name = f"{envelope.device}/{envelope.id}"
        while first_try := self._answering.get(name):
            await first_try.wait()
        if remembered := self._store.reply_to(name):
            return Reply.model_validate_json(remembered).model_copy(update={"repeated": True})
        self._answering[name] = asyncio.Event()
        try:
            reply = self._check_age(request.at, lifetime) or await self._attempt(request, sender, name)
            # A refusal is final too: a relay must not be able to try the command again at a better moment.
            if reply.error and reply.error.code != "busy":
                self._remember(name, reply)
            return reply
        finally:
            self._answering.pop(name).set()

    def _check_age(self, sent_at: float, lifetime: float) -> Reply | None:
        now = self._store.clock()
        if not -AHEAD_SECONDS <= now - sent_at <= lifetime:
            return _refusal(
                PulseError("expired", "This took too long to reach the laptop, so it was not carried out")
            )
        if predates(sent_at, self._store.preferences.begun_at or 0, now):
            return _refusal(
                PulseError(
                    "expired", "Pulse lost its journal, so it cannot tell whether this was done already"
                )
            )
        return None

    async def _attempt(self, request: Request, sender: Sender, once: str | None) -> Reply:
        try:
            sender = replace(sender, sent_at=request.at, passkey=bool(request.assertion))
            return self._demand_passkey(request, sender) or Reply(
                now=0, result=await self.run(request.command, sender, once)
            )
        except PulseError as error:
            return _refusal(error)
        except Exception as error:
            log.exception("the %s command failed", request.command.type)
            return _refusal(PulseError("failed", failure_text(error)))

    def _unlock_scope(self, command: BaseCommand) -> Scope | None:
        """One check unlocks a session's terminal, or its files, for a few minutes."""
        if isinstance(command, GetDiff | ListFiles | ReadFile | ReadImage) and command.unlock:
            return "files", command.session
        if isinstance(command, Keys | Send) and self._store.get(command.session).lifecycle.has_terminal:
            return "terminal", command.session
        return None

    def _demand_passkey(self, request: Request, sender: Sender) -> Reply | None:
        """None if the command needs no passkey, or has passed the check."""
        passkeys, command = self._passkeys, request.command
        device = self._keyring.device(sender.device or "")
        scope = self._unlock_scope(command)
        if request.assertion:
            passkeys.verify(device, command, request.assertion)
            if scope:
                passkeys.unlock(device, scope)
            return None
        unlocked = scope and passkeys.is_unlocked(device, scope)
        if unlocked or not (device.passkey and _holds(self.specs[type(command)].needs_passkey, command)):
            return None
        problem = Problem(code="passkey", message="Confirm this with your passkey")
        return Reply(now=0, error=problem, challenge=passkeys.challenge(device, command))
