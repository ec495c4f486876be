"""Delivers messages to a session at the desk: as context from a hook, or through the waiter that wakes it."""

import asyncio
import contextlib
from dataclasses import dataclass
from itertools import takewhile

from observer.agents.claude.payloads import Hook, Output, as_context
from observer.journal.store import Store
from observer.model import lifecycle as life
from observer.model.inbox import InboxMessage, Lease, as_note
from observer.model.session import Session
from observer.system.processes import ProcessId
from observer.workers.terminal import typeable
from relay.protocol.errors import PulseError

_NO_WAITER = (
    "Pulse cannot wake this session, because it was idle when Pulse came on or is not interactive. "
    "The agent reads the message with its next prompt, or once you take the session over."
)


@dataclass(frozen=True)
class Caller:
    """The hook handler that asks."""

    key: str
    """The same when it asks again."""
    process: ProcessId | None
    """None for a payload that came through the spool."""
    agent_pid: int
    """0 if unknown."""
    attended: bool


def _can_steer(message: InboxMessage) -> bool:
    """Only typing can run a command."""
    return not (message.from_user and message.text.lstrip().startswith(("/", "!")))


def _for_desk(messages: list[InboxMessage]) -> Output:
    """Claude Code shows a hook's context only to the model, and its `systemMessage` only to the user."""
    lines = [f"Message from {each.sender}: {each.text}" for each in messages if each.from_user]
    return {"systemMessage": typeable("\n".join(lines))} if lines else {}


class HookMail:
    def __init__(self, store: Store, session: Session) -> None:
        self._store = store
        self._session = session
        self._waiters: dict[int, str] = {}
        self._unshown: list[InboxMessage] = []
        """A waiter has delivered them. Only the prompt that it starts can show them at the desk."""
        self.changed = asyncio.Event()
        """Set, and replaced, whenever the session may have changed."""

    def wake(self) -> None:
        self.changed.set()
        self.changed = asyncio.Event()

    @property
    def obstacle(self) -> str:
        lifecycle = self._session.lifecycle
        return _NO_WAITER if lifecycle.live and not (self._waiters or lifecycle.is_busy) else ""

    def _lease(self, caller: Caller, *, waking: bool, mid_turn: bool = False) -> list[InboxMessage]:
        """A handler that asks again gets the same messages. It leaves a receipt once it has printed them."""
        session = self._session
        messages = session.inbox.leased(caller.key)
        may_deliver = session.has_mail_due if waking else not session.lifecycle.is_stopped
        if caller.process and not messages and may_deliver:
            messages = session.inbox.waiting()
            if session.lifecycle.has_terminal:
                # The user's are typed in once the agent is idle. A turn may last hours, so it gets them as notes.
                steering = list(takewhile(_can_steer, messages)) if mid_turn else []
                messages = [message for message in messages if message in steering or not message.from_user]
            session.inbox.lease(messages, Lease(key=caller.key, holder=caller.process))
            if waking and messages and not any(message.from_user for message in messages):
                session.apply(life.WokenByAgent())
        return messages

    def as_context(self, hook: Hook, caller: Caller, *notes: str) -> Output:
        """From `Stop`, it keeps the turn going."""
        waking, mid_turn = hook.hook_event_name == "Stop", hook.hook_event_name.startswith("PostToolUse")
        messages = [] if hook.agent_id else self._lease(caller, waking=waking, mid_turn=mid_turn)
        output = as_context(hook, *notes, as_note(messages))
        if hook.hook_event_name == "UserPromptSubmit":
            messages, self._unshown = [*self._unshown, *messages], []
        return output | _for_desk(messages)

    async def wait_for_mail(self, caller: Caller) -> Output:
        """Wakes an idle session. Waiters would pile up, so each dismisses the one before it in its process."""
        session, pid = self._session, caller.agent_pid
        self._waiters[pid] = caller.key
        self.wake()
        try:
            while self._waiters.get(pid) == caller.key and session.lifecycle.process(pid):
                changed = self.changed
                if session.inbox.messages and not (session.lifecycle.working or session.has_modal_dialog):
                    with contextlib.suppress(PulseError):
                        with self._store.transaction():
                            messages = self._lease(caller, waking=True)
                        if messages:
                            self._unshown = messages
                            return {"wake": as_note(messages)}
                await changed.wait()
            return {}
        finally:
            if self._waiters.get(pid) == caller.key:
                del self._waiters[pid]
