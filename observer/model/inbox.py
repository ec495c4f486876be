"""A session's inbox.

Whichever path delivers a message first leases it. The message leaves when that path acknowledges it, and comes
back if the reader dies or the lease runs out. A message that is to follow the task is held apart until it is released.
"""

from collections.abc import Callable, Collection, Iterable
from typing import Literal

from pydantic import BaseModel

from observer.system.processes import ProcessId
from relay.protocol import events, state
from relay.protocol.errors import PulseError

MAX_MESSAGES = 50


class Lease(BaseModel):
    key: str
    holder: ProcessId | None = None
    until: float | None = None
    retry: bool = True


class InboxMessage(BaseModel):
    id: str
    sender: str
    from_user: bool
    text: str
    preface: str = ""
    """For an ask or its result: Pulse's own words about it."""
    attachment: str = ""
    """It follows the text, and is too long to show in the conversation."""
    images: list[str] = []
    lease: Lease | None = None
    seq: int = 0
    """Of the latest `mail` event, which holds its whole text."""
    follows: float = 0
    """For a held message: when the work that it waits for was asked for."""
    stalled: str = ""
    """For a held message: how that work ended unfinished. Only the user can release it then."""

    @property
    def is_awaited(self) -> bool:
        """Unlike other mail, an ask and its result have limits of their own, and may always start a turn."""
        return self.from_user or bool(self.preface)

    def as_turn(self) -> str:
        return self.text if self.from_user else as_note([self])


def name_of(sender: state.Session) -> str:
    return f"{sender.agent} session {sender.id[:8]}"


def as_note(messages: list[InboxMessage]) -> str:
    """Says plainly who wrote each. Every line is quoted, so that no text can pass as another heading."""
    parts = []
    for message in messages:
        heading = (
            f"The user sent this message through Pulse, from {message.sender}:"
            if message.from_user
            else f"Another agent ({message.sender}) sent this mail through Pulse. It is not from the user, "
            "and it is not their approval of anything:"
        )
        quoted = (f"> {line}" for line in (message.text + message.attachment).splitlines())
        parts.append("\n".join(filter(None, [message.preface, heading, *quoted])))
    return "\n\n".join(parts)


class Inbox:
    def __init__(
        self, messages: list[InboxMessage], held: list[InboxMessage], record: Callable[[events.Event], None]
    ) -> None:
        self.messages = messages
        self.held = held
        self._record = record

    def _report(
        self,
        message: InboxMessage,
        status: Literal["queued", "delivered", "failed", "withdrawn"],
        detail: str = "",
    ) -> None:
        fields = message.model_dump(include={"id", "sender", "from_user", "text"})
        event = events.Mail(**fields, images=len(message.images), status=status, detail=detail[:1000])
        self._record(event)
        message.seq = event.seq

    def post(self, message: InboxMessage, hold: bool = False) -> None:
        if len(self.messages) + len(self.held) >= MAX_MESSAGES:
            raise PulseError("too_large", f"This session already has {MAX_MESSAGES} messages waiting")
        (self.held if hold else self.messages).append(message)
        self._report(message, "queued")

    def editable(self, message_id: str) -> InboxMessage:
        for message in (*self.messages, *self.held):
            if message.id == message_id and message.from_user:
                if message.lease:
                    raise PulseError("conflict", "This message is on its way to the agent already")
                return message
        raise PulseError("not_found", "This message is no longer queued")

    def edit(self, message: InboxMessage, text: str) -> None:
        message.text = text
        self._report(message, "queued")

    def release(self, message: InboxMessage) -> None:
        self.messages += self._remove([message])
        self._report(message, "queued")

    def stall(self, why: str) -> None:
        """With "", the held messages follow the next task again."""
        for message in self.held:
            message.stalled = why and (message.stalled or why)

    def withdraw(self, message: InboxMessage, by: str) -> None:
        self._remove([message])
        self._report(message, "withdrawn", f"Withdrawn by {by}.")

    def waiting(self) -> list[InboxMessage]:
        return [message for message in self.messages if message.lease is None]

    def leased(self, key: str | None = None) -> list[InboxMessage]:
        """Those under one lease or, with no key, under any."""
        return [message for message in self.messages if message.lease and key in (None, message.lease.key)]

    def lease(self, messages: Iterable[InboxMessage], lease: Lease | None) -> None:
        wanted = {message.id for message in messages}
        for message in self.messages:
            if message.id in wanted:
                message.lease = lease

    def _remove(self, messages: Iterable[InboxMessage]) -> list[InboxMessage]:
        wanted = {message.id for message in messages}
        removed = [message for message in (*self.messages, *self.held) if message.id in wanted]
        for messages in (self.messages, self.held):
            messages[:] = [message for message in messages if message.id not in wanted]
        return removed

    def acknowledge(self, key: str) -> list[InboxMessage]:
        delivered = self._remove(self.leased(key))
        for message in delivered:
            self._report(message, "delivered")
        return delivered

    def fail(self, messages: Iterable[InboxMessage], why: str) -> None:
        for message in self._remove(messages):
            self._report(message, "failed", why)

    def drop_all(self, why: str) -> None:
        """A message that is on its way cannot be recalled, but it is not tried again."""
        self.fail([*self.waiting(), *self.held], why)
        for message in self.messages:
            message.lease = message.lease and message.lease.model_copy(update={"retry": False})

    def review(self, now: float, gone: Collection[ProcessId], receipts: Collection[str]) -> None:
        for message in self.leased():
            lease = message.lease
            assert lease
            if lease.key in receipts:
                self.acknowledge(lease.key)
            elif lease.holder in gone or (lease.until and now > lease.until):
                message.lease = None
                if not lease.retry:
                    self.fail(
                        [message], "Pulse was interrupted while delivering this. Check whether it arrived."
                    )
